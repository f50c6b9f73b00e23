SELECT product, sales
FROM (SELECT *, ROW_NUMBER() OVER (ORDER BY sales DESC) AS place FROM (SELECT product, COUNT(*) AS sales FROM orders GROUP BY product))
WHERE place = 1;
