SELECT o.id FROM timely_orders o LEFT JOIN payments p ON o.id = p.order_id AND p.ts BETWEEN o.ts AND o.ts + INTERVAL '30' SECOND WHERE p.id IS NULL;
