SELECT region
FROM (SELECT *, ROW_NUMBER() OVER (ORDER BY region DESC) AS place FROM (SELECT region FROM accounts))
WHERE place = 1;
