SELECT o.id, p.id FROM timely_orders o, payments p WHERE o.id = p.order_id AND p.ts >= o.ts AND p.ts < TIMESTAMPADD(MINUTE, 1, o.ts);
