WITH minutes AS (SELECT window_time, SUM(quantity) AS q FROM TABLE(TUMBLE(TABLE orders, DESCRIPTOR(ts), INTERVAL '1' MINUTE)) GROUP BY window_start, window_end, window_time)
SELECT window_time, q - LAG(q) OVER (ORDER BY window_time) FROM minutes;
