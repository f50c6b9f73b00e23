SELECT o.id, c.name FROM orders o RIGHT OUTER JOIN customers c ON o.customer = c.customer;
