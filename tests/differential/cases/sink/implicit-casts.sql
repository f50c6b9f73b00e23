CREATE TABLE wide (id BIGINT, price DOUBLE, rounded DECIMAL(5, 1), label STRING) WITH ('connector' = 'print');
INSERT INTO wide SELECT id, price, price, 'x' FROM orders WHERE id < 6;
