SET 'table.exec.source.cdc-events-duplicate' = 'true';
SELECT * FROM accounts;
