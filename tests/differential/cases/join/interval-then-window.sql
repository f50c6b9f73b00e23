CREATE VIEW paid AS SELECT o.ts, p.amount FROM timely_orders o JOIN payments p
ON o.id = p.order_id AND p.ts BETWEEN o.ts AND o.ts + INTERVAL '1' MINUTE;
SELECT window_start, SUM(amount) FROM TABLE(TUMBLE(TABLE paid, DESCRIPTOR(ts), INTERVAL '2' MINUTE)) GROUP BY window_start, window_end;
