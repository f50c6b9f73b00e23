SELECT id FROM orders WHERE id IN (SELECT order_id FROM payments WHERE amount > 20) AND quantity > 1;
