SELECT o.id, p.id FROM timely_orders o, payments p
WHERE o.id = p.order_id AND p.ts BETWEEN o.ts AND o.ts + INTERVAL '30' SECOND;
