SELECT o.id, p.id FROM timely_orders o JOIN payments p
ON o.id = p.order_id AND p.ts > o.ts AND o.ts > p.ts - INTERVAL '30' SECOND;
