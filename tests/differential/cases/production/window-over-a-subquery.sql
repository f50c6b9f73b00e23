SELECT window_end, COUNT(*) FROM TABLE(TUMBLE((SELECT * FROM orders WHERE quantity > 2), DESCRIPTOR(ts), INTERVAL '1' MINUTE)) GROUP BY window_start, window_end;
