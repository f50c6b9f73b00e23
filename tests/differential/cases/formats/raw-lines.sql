CREATE TABLE t (line STRING, name STRING METADATA FROM 'file.name', size BIGINT METADATA FROM 'file.size')
WITH ('connector' = 'filesystem', 'path' = 'raw-lines.txt', 'format' = 'raw');

SELECT * FROM t;
