SELECT product, window_end, COUNT(*) FROM TABLE(TUMBLE(TABLE orders, DESCRIPTOR(ts), INTERVAL '2' MINUTE))
GROUP BY product, window_start, window_end HAVING COUNT(*) > 1;
