SELECT o.id, m.label FROM timely_orders o LEFT JOIN (VALUES ('EUR', 'euro'), ('NOK', 'krone')) AS m (code, label) ON o.currency = m.code WHERE id < 7;
