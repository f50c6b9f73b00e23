SELECT currency, id FROM (SELECT *, ROW_NUMBER() OVER (PARTITION BY currency ORDER BY price) AS place FROM orders) WHERE place < 3;
