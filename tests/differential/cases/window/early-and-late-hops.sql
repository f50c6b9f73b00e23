SET 'table.exec.emit.early-fire.enabled' = 'true';
SET 'table.exec.emit.early-fire.delay' = '0 s';
SET 'table.exec.emit.late-fire.enabled' = 'true';
SET 'table.exec.emit.late-fire.delay' = '0 s';
SET 'table.exec.emit.allow-lateness' = '40 s';
SELECT HOP_END(ts, INTERVAL '30' SECOND, INTERVAL '1' MINUTE), currency, MAX(quantity)
FROM orders GROUP BY currency, HOP(ts, INTERVAL '30' SECOND, INTERVAL '1' MINUTE);
