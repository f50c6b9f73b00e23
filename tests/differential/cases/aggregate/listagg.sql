SELECT currency, LISTAGG(product), LISTAGG(DISTINCT product, '/') FROM orders GROUP BY currency;
