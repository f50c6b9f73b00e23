SELECT * FROM (SELECT id, customer FROM orders WHERE id < 9) JOIN customers USING (customer);
