SELECT id, SUM(quantity) OVER (PARTITION BY currency ORDER BY ts) FROM orders;
