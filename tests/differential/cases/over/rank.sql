SELECT id, RANK() OVER (ORDER BY ts), DENSE_RANK() OVER (ORDER BY ts) FROM timely_orders;
