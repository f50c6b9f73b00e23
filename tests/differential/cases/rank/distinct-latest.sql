SELECT DISTINCT customer, product
FROM (SELECT *, ROW_NUMBER() OVER (PARTITION BY customer ORDER BY ts DESC) AS place FROM orders)
WHERE place = 1;
