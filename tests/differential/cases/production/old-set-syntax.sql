SET table.exec.state.ttl=86400000;
SET parallelism.default = 1;
SELECT region, SUM(balance) FROM accounts GROUP BY region;
