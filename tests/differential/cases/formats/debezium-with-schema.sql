CREATE TABLE t (id INT)
WITH ('connector' = 'filesystem', 'path' = 'debezium-with-schema.json', 'format' = 'debezium-json',
  'debezium-json.schema-include' = 'true', 'debezium-json.ignore-parse-errors' = 'true');

SELECT * FROM t;
