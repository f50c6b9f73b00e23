SELECT region, place
FROM (SELECT *, ROW_NUMBER() OVER (ORDER BY region) AS place FROM (SELECT region FROM accounts))
WHERE place <= 3;
