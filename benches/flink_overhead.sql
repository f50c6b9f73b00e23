-- A filter, a shuffle and an aggregate over a file: little work per row, so the agent's share is as large as it gets.
CREATE TABLE orders (
  id BIGINT,
  customer STRING,
  region STRING,
  amount INT,
  placed TIMESTAMP(3)
) WITH ('connector' = 'filesystem', 'path' = 'orders.csv', 'format' = 'csv');

CREATE TABLE totals (
  customer STRING,
  orders BIGINT,
  amount INT,
  latest TIMESTAMP(3)
) WITH ('connector' = 'blackhole');

INSERT INTO totals
SELECT customer, COUNT(*), SUM(amount), MAX(placed)
FROM orders
WHERE region <> 'north'
GROUP BY customer;
