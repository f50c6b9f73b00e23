SELECT o.id, r.rate FROM timely_orders o LEFT JOIN rates FOR SYSTEM_TIME AS OF o.ts r ON o.currency = r.currency;
