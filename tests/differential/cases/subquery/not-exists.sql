SELECT id FROM orders o WHERE NOT EXISTS (SELECT * FROM payments WHERE order_id = o.id);
