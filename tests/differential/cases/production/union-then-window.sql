CREATE VIEW activity AS SELECT 'order' AS kind, CAST(customer AS BIGINT) AS customer, ts FROM timely_orders UNION ALL SELECT 'payment', customer, ts FROM payments;
SELECT kind, TUMBLE_START(ts, INTERVAL '2' MINUTE), COUNT(DISTINCT customer) FROM activity GROUP BY kind, TUMBLE(ts, INTERVAL '2' MINUTE);
