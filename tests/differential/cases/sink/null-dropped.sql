SET 'table.exec.sink.not-null-enforcer' = 'DROP';
CREATE TABLE strict (name STRING, region STRING NOT NULL) WITH ('connector' = 'print');
INSERT INTO strict SELECT name, region FROM customers;
