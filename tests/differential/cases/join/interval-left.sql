SELECT o.id, p.id FROM timely_orders o LEFT JOIN payments p
ON o.id = p.order_id AND p.amount > 20 AND p.ts BETWEEN o.ts - INTERVAL '5' SECOND AND o.ts + INTERVAL '30' SECOND;
