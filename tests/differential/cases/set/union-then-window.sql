CREATE VIEW money AS SELECT price AS amount, ts FROM timely_orders UNION ALL SELECT amount, ts FROM payments;
SELECT window_end, SUM(amount) FROM TABLE(TUMBLE(TABLE money, DESCRIPTOR(ts), INTERVAL '1' MINUTE)) GROUP BY window_start, window_end;
