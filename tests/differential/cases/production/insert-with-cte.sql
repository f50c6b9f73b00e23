CREATE TABLE out_ (region STRING PRIMARY KEY NOT ENFORCED, n BIGINT) WITH ('connector' = 'print');
INSERT INTO out_ WITH rich AS (SELECT * FROM accounts WHERE balance > 30) SELECT COALESCE(region, '?'), COUNT(*) FROM rich GROUP BY COALESCE(region, '?');
