SELECT currency, COUNT(DISTINCT customer), SUM(DISTINCT quantity), COUNT(DISTINCT product) FROM orders GROUP BY currency;
