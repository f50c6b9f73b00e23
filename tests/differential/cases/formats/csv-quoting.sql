CREATE TABLE t (a STRING, b STRING, c INT)
WITH ('connector' = 'filesystem', 'path' = 'csv-quoting.csv', 'format' = 'csv');

SELECT * FROM t;
