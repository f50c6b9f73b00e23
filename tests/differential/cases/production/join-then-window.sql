CREATE VIEW paid AS SELECT o.product, p.amount, o.ts FROM timely_orders o JOIN payments p ON o.id = p.order_id AND p.ts BETWEEN o.ts - INTERVAL '1' MINUTE AND o.ts + INTERVAL '1' MINUTE;
SELECT window_time, product, SUM(amount) FROM TABLE(HOP(TABLE paid, DESCRIPTOR(ts), INTERVAL '1' MINUTE, INTERVAL '2' MINUTE)) GROUP BY window_start, window_end, window_time, product;
