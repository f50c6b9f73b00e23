SELECT currency, MAX(quantity) FROM orders GROUP BY currency;
