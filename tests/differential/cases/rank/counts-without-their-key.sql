SELECT sales, place
FROM (SELECT *, ROW_NUMBER() OVER (ORDER BY sales DESC) AS place FROM (SELECT COUNT(*) AS sales FROM orders GROUP BY product))
WHERE place <= 2;
