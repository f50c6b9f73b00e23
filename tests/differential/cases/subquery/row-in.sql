SELECT id FROM orders WHERE (customer, product) IN (SELECT customer, product FROM orders WHERE quantity > 7);
