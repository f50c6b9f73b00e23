-- Each sale at its product's latest price. Which price it gets changes with the state backend.
CREATE TABLE till_events (
  id INT,
  kind STRING,
  product STRING,
  price INT,
  receipt STRING,
  wait_ms INT
) WITH (
  'connector' = 'filesystem', 'path' = 'till_events.csv', 'format' = 'csv', 'csv.null-literal' = ''
);

CREATE TABLE receipts (
  receipt STRING,
  price INT
) WITH ('connector' = 'print');

-- PAUSE stands in for the time that passes between events.
CREATE VIEW feed AS SELECT * FROM till_events WHERE PAUSE(wait_ms);
CREATE VIEW prices AS SELECT product, price FROM feed WHERE kind = 'price';
CREATE VIEW sales AS SELECT product, receipt FROM feed WHERE kind = 'sale';

INSERT INTO receipts
SELECT s.receipt, LAST_VALUE(p.price)
FROM sales s JOIN prices p ON s.product = p.product
GROUP BY s.receipt;
