SELECT window_start, COUNT(*) FROM TABLE(TUMBLE(TABLE timely_orders, DESCRIPTOR(ts), INTERVAL '1' MINUTE, INTERVAL '-15' SECOND)) GROUP BY window_end, window_start;
