CREATE VIEW priced AS SELECT o.ts, o.price * o.quantity * COALESCE(r.rate, 1) AS eur FROM timely_orders AS o LEFT JOIN rates FOR SYSTEM_TIME AS OF o.ts AS r ON o.currency = r.currency;
SELECT window_start, CAST(SUM(eur) AS DECIMAL(12, 2)) FROM TABLE(TUMBLE(TABLE priced, DESCRIPTOR(ts), INTERVAL '2' MINUTE)) GROUP BY window_start, window_end;
