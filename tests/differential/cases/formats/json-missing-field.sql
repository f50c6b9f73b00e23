-- error: json-missing-field.json:2: column b is missing
CREATE TABLE t (a INT, b INT)
WITH ('connector' = 'filesystem', 'path' = 'json-missing-field.json', 'format' = 'json', 'json.fail-on-missing-field' = 'true');

SELECT * FROM t;
