CREATE TABLE t (b BOOLEAN, y TINYINT, i INT, l BIGINT, f FLOAT, d DOUBLE, m DECIMAL(5, 2), s STRING, x BYTES, dt DATE, tm TIME,
  ts TIMESTAMP(3), tz TIMESTAMP_LTZ(3))
WITH ('connector' = 'filesystem', 'path' = 'csv-types.csv', 'format' = 'csv');

SELECT * FROM t;
