SELECT id % 3 + 1, SUM(quantity * price) / COUNT(*) FROM orders GROUP BY id % 3;
