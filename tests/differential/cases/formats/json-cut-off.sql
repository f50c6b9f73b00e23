-- error: json-cut-off.json:2: 
CREATE TABLE t (a INT)
WITH ('connector' = 'filesystem', 'path' = 'json-cut-off.json', 'format' = 'json');

SELECT * FROM t;
