SELECT currency, AVG(quantity), AVG(price), AVG(CAST(quantity AS DOUBLE)) FROM orders GROUP BY currency;
