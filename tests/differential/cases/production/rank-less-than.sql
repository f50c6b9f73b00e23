SELECT * FROM (SELECT product, id, ROW_NUMBER() OVER (PARTITION BY product ORDER BY price * quantity DESC) rn FROM orders) t WHERE t.rn < 3 AND product <> 'tea';
