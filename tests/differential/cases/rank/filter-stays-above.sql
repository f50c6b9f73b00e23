SELECT place, id FROM (SELECT *, ROW_NUMBER() OVER (ORDER BY price DESC) AS place FROM orders) WHERE place <= 3 AND currency = 'EUR';
