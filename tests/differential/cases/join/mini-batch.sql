SET 'table.exec.mini-batch.enabled' = 'true';
SET 'table.exec.mini-batch.allow-latency' = '1 h';
SET 'table.exec.mini-batch.size' = '6';
SELECT a.id, a.balance, c.name FROM accounts a FULL JOIN customers c ON a.region = c.region;
