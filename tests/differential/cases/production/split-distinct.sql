SET 'table.exec.mini-batch.enabled' = 'true';
SET 'table.exec.mini-batch.allow-latency' = '5 s';
SET 'table.exec.mini-batch.size' = '5000';
SET 'table.optimizer.distinct-agg.split.enabled' = 'true';
SET 'pipeline.name' = 'buyers';
SELECT currency, COUNT(DISTINCT customer) FILTER (WHERE quantity > 3), COUNT(DISTINCT product) FROM orders GROUP BY currency;
