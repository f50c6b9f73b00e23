CREATE TABLE names (id INT, name STRING) WITH ('connector' = 'print');
INSERT INTO names VALUES (1, 'a'), (2, 'bcd');
