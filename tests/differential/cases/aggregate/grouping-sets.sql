SELECT currency, product, GROUPING(product), MAX(price) FROM orders GROUP BY GROUPING SETS ((currency), (product), ());
