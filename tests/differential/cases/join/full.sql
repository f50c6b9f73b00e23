SELECT o.id, c.name FROM orders o FULL JOIN customers c ON o.customer = c.customer AND o.quantity > 5;
