-- error: 'csv.null-literal' = ''
CREATE TABLE t (a INT, b INT)
WITH ('connector' = 'filesystem', 'path' = 'csv-empty-number.csv', 'format' = 'csv');

SELECT * FROM t;
