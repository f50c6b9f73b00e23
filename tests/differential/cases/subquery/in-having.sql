SELECT customer, COUNT(*) FROM orders GROUP BY customer
HAVING SUM(price) > (SELECT MAX(amount) FROM payments) AND customer IN (SELECT customer FROM customers);
