SET 'table.exec.emit.early-fire.enabled' = 'true';
SET 'table.exec.emit.early-fire.delay' = '0 s';
SELECT sales, COUNT(*)
FROM (SELECT COUNT(*) AS sales FROM orders GROUP BY product, TUMBLE(ts, INTERVAL '1' MINUTE)) GROUP BY sales;
