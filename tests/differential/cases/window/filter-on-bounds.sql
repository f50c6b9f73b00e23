SELECT window_start, COUNT(*) FROM TABLE(HOP(TABLE orders, DESCRIPTOR(ts), INTERVAL '30' SECOND, INTERVAL '1' MINUTE))
WHERE ts < window_start + INTERVAL '45' SECOND GROUP BY window_start, window_end;
