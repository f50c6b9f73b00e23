SELECT product, COUNT(*), COUNT(quantity), SUM(quantity), MIN(price), MAX(price) FROM orders GROUP BY product;
