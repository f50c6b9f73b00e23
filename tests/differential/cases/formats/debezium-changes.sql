CREATE TABLE t (id INT, price DECIMAL(6, 2))
WITH ('connector' = 'filesystem', 'path' = 'debezium-changes.json', 'format' = 'debezium-json');

SELECT * FROM t;
