CREATE VIEW once AS SELECT * FROM (SELECT *, ROW_NUMBER() OVER (PARTITION BY product, currency ORDER BY arrived) AS rn FROM orders) WHERE rn = 1;
SELECT window_start, COUNT(*) FROM TABLE(TUMBLE(TABLE once, DESCRIPTOR(ts), INTERVAL '1' MINUTE)) GROUP BY window_start, window_end;
