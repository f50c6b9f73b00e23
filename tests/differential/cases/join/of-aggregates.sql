SELECT o.customer, o.n, p.total
FROM (SELECT customer, COUNT(*) AS n FROM orders GROUP BY customer) o
LEFT JOIN (SELECT customer, SUM(amount) AS total FROM payments GROUP BY customer) p ON o.customer = p.customer;
