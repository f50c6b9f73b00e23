SELECT currency, FIRST_VALUE(product), LAST_VALUE(quantity) FROM orders GROUP BY currency;
