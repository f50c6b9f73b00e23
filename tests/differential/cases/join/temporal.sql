SELECT o.id, o.price * r.rate, r.ts FROM timely_orders o JOIN rates FOR SYSTEM_TIME AS OF o.ts AS r ON o.currency = r.currency;
