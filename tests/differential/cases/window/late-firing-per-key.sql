SET 'table.exec.emit.late-fire.enabled' = 'true';
SET 'table.exec.emit.late-fire.delay' = '0 s';
SET 'table.exec.emit.allow-lateness' = '40 s';
SELECT TUMBLE_END(ts, INTERVAL '1' MINUTE), product, SUM(quantity) FROM orders GROUP BY product, TUMBLE(ts, INTERVAL '1' MINUTE);
