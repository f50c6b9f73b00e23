SELECT currency, JSON_OBJECTAGG(KEY product VALUE total) FROM (SELECT currency, product, SUM(quantity) AS total FROM orders WHERE product IS NOT NULL GROUP BY currency, product) GROUP BY currency;
