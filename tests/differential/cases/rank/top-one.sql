SELECT currency, id, place FROM (SELECT *, ROW_NUMBER() OVER (PARTITION BY currency ORDER BY price DESC) AS place FROM orders)
WHERE place = 1;
