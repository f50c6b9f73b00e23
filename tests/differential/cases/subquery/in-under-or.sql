SELECT id FROM orders WHERE id < 3 OR id IN (SELECT order_id FROM payments WHERE amount > 50);
