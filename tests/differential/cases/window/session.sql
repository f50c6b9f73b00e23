SELECT currency, window_start, window_end, COUNT(*)
FROM TABLE(SESSION(TABLE orders PARTITION BY currency, DESCRIPTOR(ts), INTERVAL '30' SECOND)) GROUP BY currency, window_start, window_end;
