SELECT id, (SELECT name FROM customers WHERE customer = 7) FROM orders WHERE id < 4;
