-- On heap state, Flink also passes on rows that change nothing, once their key has had an update.
SET 'state.backend.type' = 'rocksdb';
SELECT product, currency FROM (SELECT *, ROW_NUMBER() OVER (PARTITION BY product ORDER BY PROCTIME() DESC) AS n FROM orders) WHERE n = 1;
