CREATE TABLE out_ (id INT) WITH ('connector' = 'print');
INSERT INTO out_ (SELECT id FROM orders WHERE id < 3);
