SELECT id FROM (SELECT id, ROW_NUMBER() OVER (ORDER BY price DESC) AS place FROM orders) WHERE place = 2;
