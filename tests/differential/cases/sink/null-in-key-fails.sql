-- error: NOT NULL
CREATE TABLE keyed (customer INT PRIMARY KEY NOT ENFORCED, name STRING) WITH ('connector' = 'print');
INSERT INTO keyed SELECT customer, name FROM customers;
