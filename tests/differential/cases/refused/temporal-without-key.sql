-- error: PRIMARY KEY
SELECT o.id FROM orders o JOIN payments FOR SYSTEM_TIME AS OF o.ts p ON o.id = p.order_id;
