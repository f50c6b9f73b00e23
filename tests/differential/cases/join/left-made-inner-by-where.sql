SELECT o.id, p.amount FROM orders o LEFT JOIN payments p ON o.id = p.order_id WHERE p.amount > 30;
