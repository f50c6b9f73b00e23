SELECT name, CASE WHEN EXISTS (SELECT 1 FROM orders o WHERE o.customer = c.customer) THEN 'buyer' ELSE 'visitor' END
FROM customers c;
