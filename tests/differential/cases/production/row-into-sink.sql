CREATE TABLE out_ (id INT, info ROW<product STRING, money ROW<price DOUBLE, currency STRING>>, tags MAP<STRING, STRING>) WITH ('connector' = 'print', 'sink.parallelism' = '1');
INSERT INTO out_ SELECT id, ROW(product, ROW(price, currency)), MAP['q', CAST(quantity AS STRING)] FROM orders WHERE id < 4;
