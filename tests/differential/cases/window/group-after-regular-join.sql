SELECT c.region, COUNT(*) FROM timely_orders o JOIN customers c ON o.customer = c.customer
GROUP BY c.region, TUMBLE(o.ts, INTERVAL '1' MINUTE);
