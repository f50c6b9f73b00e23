SELECT place, id FROM (SELECT id, ROW_NUMBER() OVER (ORDER BY price) AS place FROM orders) WHERE place BETWEEN 2 AND 3;
