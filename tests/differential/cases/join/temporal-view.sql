CREATE VIEW last_payment AS SELECT customer, amount, ts
FROM (SELECT *, ROW_NUMBER() OVER (PARTITION BY customer ORDER BY ts DESC) AS n FROM payments) WHERE n = 1;
SELECT o.id, p.amount FROM timely_orders o JOIN last_payment FOR SYSTEM_TIME AS OF o.ts p ON CAST(o.customer AS BIGINT) = p.customer;
