SELECT o.id, p.id FROM timely_orders o FULL JOIN payments p
ON o.customer = p.customer AND p.ts BETWEEN o.ts AND o.ts + INTERVAL '20' SECOND;
