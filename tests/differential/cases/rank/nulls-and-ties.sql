SELECT place, id FROM (SELECT id, ROW_NUMBER() OVER (ORDER BY quantity, customer DESC NULLS FIRST) AS place FROM orders)
WHERE 4 >= place;
