SELECT area, place
FROM (SELECT *, ROW_NUMBER() OVER (ORDER BY area) AS place FROM (SELECT UPPER(region) AS area FROM accounts))
WHERE place <= 3;
