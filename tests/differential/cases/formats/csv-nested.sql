CREATE TABLE t (a ARRAY<INT>, w ARRAY<STRING>, r ROW<x INT, y STRING>)
WITH ('connector' = 'filesystem', 'path' = 'csv-nested.csv', 'format' = 'csv', 'csv.null-literal' = 'NA');

SELECT * FROM t;
