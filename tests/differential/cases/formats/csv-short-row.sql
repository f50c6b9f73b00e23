-- error: expected 2 fields and found 1
CREATE TABLE t (a INT, b INT)
WITH ('connector' = 'filesystem', 'path' = 'csv-short-row.csv', 'format' = 'csv');

SELECT * FROM t;
