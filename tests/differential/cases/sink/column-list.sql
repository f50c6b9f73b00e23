CREATE TABLE names (id INT, note STRING, name STRING) WITH ('connector' = 'print');
INSERT INTO names (name, id) SELECT name, customer FROM customers;
