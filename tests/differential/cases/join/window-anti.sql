SELECT id FROM (SELECT * FROM TABLE(TUMBLE(TABLE timely_orders, DESCRIPTOR(ts), INTERVAL '1' MINUTE))) o
WHERE NOT EXISTS (
  SELECT * FROM (SELECT * FROM TABLE(TUMBLE(TABLE payments, DESCRIPTOR(ts), INTERVAL '1' MINUTE))) p
  WHERE o.id = p.order_id AND o.window_start = p.window_start AND o.window_end = p.window_end);
