CREATE TABLE t (i INT, s STRING, ts TIMESTAMP(3))
WITH ('connector' = 'filesystem', 'path' = 'csv-ignored-errors.csv', 'format' = 'csv', 'csv.ignore-parse-errors' = 'true');

SELECT * FROM t;
