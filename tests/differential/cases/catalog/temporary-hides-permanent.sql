CREATE TEMPORARY VIEW customers AS SELECT 'hidden' AS name;
SELECT * FROM customers;
