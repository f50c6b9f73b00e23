SELECT customer FROM orders UNION SELECT customer FROM customers;
