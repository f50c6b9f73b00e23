CREATE TABLE wide (id INT, product STRING, amount DECIMAL(10, 2), CONSTRAINT pk PRIMARY KEY (id) NOT ENFORCED) WITH ('connector' = 'print');
INSERT INTO wide (id, product) SELECT id, product FROM orders WHERE id < 4;
