SELECT id, total, COUNT(*) OVER (PARTITION BY currency ORDER BY ts ROWS 2 PRECEDING) FROM (SELECT *, SUM(quantity) OVER (PARTITION BY product ORDER BY ts) AS total FROM orders);
