-- error: needs a time attribute
CREATE VIEW joined AS SELECT o.ts FROM orders o JOIN customers c ON o.customer = c.customer;
SELECT COUNT(*) FROM TABLE(TUMBLE(TABLE joined, DESCRIPTOR(ts), INTERVAL '1' MINUTE)) GROUP BY window_start, window_end;
