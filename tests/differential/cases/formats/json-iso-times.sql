CREATE TABLE t (ts TIMESTAMP(6), tz TIMESTAMP_LTZ(3))
WITH ('connector' = 'filesystem', 'path' = 'json-iso-times.json', 'format' = 'json', 'json.timestamp-format.standard' = 'ISO-8601');

SELECT * FROM t;
