SELECT p.id, c.name FROM payments p JOIN customers c ON p.customer = c.customer;
