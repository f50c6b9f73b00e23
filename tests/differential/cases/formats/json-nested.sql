CREATE TABLE t (r ROW<a ARRAY<ROW<x INT>>, m MAP<STRING, ARRAY<DOUBLE>>>, w ARRAY<ARRAY<STRING>>)
WITH ('connector' = 'filesystem', 'path' = 'json-nested.json', 'format' = 'json');

SELECT * FROM t;
