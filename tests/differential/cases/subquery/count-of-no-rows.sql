SELECT name, (SELECT COUNT(*) FROM orders o WHERE o.customer = c.customer) FROM customers c;
