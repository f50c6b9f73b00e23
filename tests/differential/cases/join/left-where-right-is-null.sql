SELECT o.id FROM orders o LEFT JOIN payments p ON o.id = p.order_id WHERE p.id IS NULL;
