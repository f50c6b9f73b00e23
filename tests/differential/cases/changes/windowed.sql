SELECT window_start, COUNT(*), SUM(rate) FROM TABLE(TUMBLE(TABLE rates, DESCRIPTOR(ts), INTERVAL '2' MINUTE)) GROUP BY window_start, window_end;
