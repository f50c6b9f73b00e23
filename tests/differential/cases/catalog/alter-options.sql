ALTER TABLE customers SET ('csv.allow-comments' = 'true');
SELECT name FROM customers;
