SELECT product, SUM(quantity) FROM orders GROUP BY product HAVING COUNT(*) > 2 AND product <> 'oil';
