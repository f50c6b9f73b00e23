CREATE TABLE sales (shop STRING, n INT, t TIMESTAMP(3), WATERMARK FOR t AS t)
WITH ('connector' = 'filesystem', 'path' = 'sales', 'format' = 'csv');

SELECT shop, COUNT(DISTINCT n), SUM(n) FROM sales GROUP BY shop, TUMBLE(t, INTERVAL '1' HOUR);
