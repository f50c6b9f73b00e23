SELECT customer, id, name FROM (SELECT id, customer FROM orders WHERE id < 9) o FULL JOIN customers USING (customer);
