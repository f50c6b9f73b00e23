SELECT id, price FROM orders ORDER BY price DESC LIMIT 3;
