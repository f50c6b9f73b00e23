SET 'table.exec.sink.upsert-materialize' = 'NONE';
CREATE TABLE by_count (n BIGINT PRIMARY KEY NOT ENFORCED, currency STRING) WITH ('connector' = 'print');
INSERT INTO by_count SELECT COUNT(*), currency FROM orders GROUP BY currency;
