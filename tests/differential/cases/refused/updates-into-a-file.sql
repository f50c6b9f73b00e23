-- error: takes only inserts
CREATE TABLE counts (n BIGINT) WITH ('connector' = 'filesystem', 'path' = 'never-written', 'format' = 'csv');
INSERT INTO counts SELECT COUNT(*) FROM orders;
