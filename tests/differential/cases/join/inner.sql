SELECT o.id, c.name FROM orders o JOIN customers c ON o.customer = c.customer;
