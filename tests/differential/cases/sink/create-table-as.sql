CREATE TABLE totals WITH ('connector' = 'print') AS SELECT product, SUM(quantity) AS pieces FROM orders GROUP BY product;
