SELECT currency, place, id FROM (SELECT *, ROW_NUMBER() OVER (PARTITION BY currency ORDER BY price DESC) AS place FROM orders)
WHERE place <= 2;
