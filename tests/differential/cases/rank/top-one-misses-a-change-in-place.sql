SELECT product, most, sales
FROM (SELECT *, ROW_NUMBER() OVER (ORDER BY most DESC) AS place FROM (
  SELECT product, MAX(quantity) AS most, COUNT(*) AS sales FROM orders GROUP BY product
))
WHERE place = 1;
