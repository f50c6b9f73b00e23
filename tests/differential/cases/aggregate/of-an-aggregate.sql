SELECT n, COUNT(*), MIN(currency) FROM (SELECT currency, COUNT(*) AS n FROM orders GROUP BY currency) GROUP BY n;
