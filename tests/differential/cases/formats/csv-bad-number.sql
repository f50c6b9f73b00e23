-- error: csv-bad-number.csv:2: column b: "x"
CREATE TABLE t (a INT, b INT)
WITH ('connector' = 'filesystem', 'path' = 'csv-bad-number.csv', 'format' = 'csv');

SELECT * FROM t;
