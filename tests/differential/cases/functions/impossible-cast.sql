-- error: cannot be cast to
SELECT CAST(ts AS BIGINT) FROM times;
