SELECT currency, top FROM (SELECT currency, MAX(quantity) AS top, COUNT(*) AS n FROM orders GROUP BY currency);
