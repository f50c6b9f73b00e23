SET 'table.exec.mini-batch.enabled' = 'true';
SET 'table.exec.mini-batch.allow-latency' = '1 h';
SET 'table.exec.mini-batch.size' = '6';
SET 'table.exec.source.cdc-events-duplicate' = 'true';
SELECT * FROM accounts;
