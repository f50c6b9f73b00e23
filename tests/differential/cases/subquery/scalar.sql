SELECT id FROM orders WHERE price > (SELECT AVG(price) FROM orders);
