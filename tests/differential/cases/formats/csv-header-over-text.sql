CREATE TABLE t (name STRING, city STRING)
WITH ('connector' = 'filesystem', 'path' = 'csv-header-over-text.csv', 'format' = 'csv');

SELECT * FROM t;
