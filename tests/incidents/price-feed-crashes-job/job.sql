-- The job fails at every start, a few rows in.
CREATE TABLE offers (
  id INT,
  shop STRING,
  price_text STRING
) WITH (
  'connector' = 'filesystem', 'path' = 'offers.csv', 'format' = 'csv'
);

CREATE TABLE prices (
  shop STRING,
  price INT
) WITH ('connector' = 'print');

INSERT INTO prices
SELECT shop, CAST(price_text AS INT)
FROM offers;
