CREATE TABLE t (i INT, a ARRAY<INT>, ts TIMESTAMP(3), s STRING)
WITH ('connector' = 'filesystem', 'path' = 'json-ignored-errors.json', 'format' = 'json', 'json.ignore-parse-errors' = 'true');

SELECT * FROM t;
