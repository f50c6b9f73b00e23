-- error: add a CAST
CREATE TABLE counts (n INT) WITH ('connector' = 'print');
INSERT INTO counts SELECT COUNT(*) FROM orders;
