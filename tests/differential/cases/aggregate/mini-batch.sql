SET 'table.exec.mini-batch.enabled' = 'true';
SET 'table.exec.mini-batch.allow-latency' = '1 s';
SET 'table.exec.mini-batch.size' = '5';
SELECT n, COUNT(*) FROM (SELECT customer, COUNT(DISTINCT product) AS n FROM orders GROUP BY customer) GROUP BY n;
