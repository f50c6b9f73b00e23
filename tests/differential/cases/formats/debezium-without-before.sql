-- error: REPLICA IDENTITY FULL
CREATE TABLE t (id INT)
WITH ('connector' = 'filesystem', 'path' = 'debezium-without-before.json', 'format' = 'debezium-json');

SELECT * FROM t;
