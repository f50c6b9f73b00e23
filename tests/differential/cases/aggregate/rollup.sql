SELECT currency, product, GROUPING(currency, product), COUNT(product) FROM orders GROUP BY ROLLUP (currency, product);
