SELECT id, price FROM orders WHERE id < 4 UNION ALL SELECT customer, amount FROM payments UNION ALL SELECT 0, 1;
