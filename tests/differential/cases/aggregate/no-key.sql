SELECT COUNT(*), SUM(price), MAX(ts) FROM orders;
