SELECT id, name FROM orders NATURAL JOIN customers;
