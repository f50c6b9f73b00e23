SELECT currency, ARRAY_AGG(id) FROM orders GROUP BY currency;
