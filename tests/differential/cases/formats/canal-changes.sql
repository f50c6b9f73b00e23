CREATE TABLE t (id INT, name STRING, units INT)
WITH ('connector' = 'filesystem', 'path' = 'canal-changes.json', 'format' = 'canal-json', 'canal-json.table.include' = 'stock.*');

SELECT * FROM t;
