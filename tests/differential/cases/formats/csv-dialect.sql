CREATE TABLE t (a STRING, b STRING, c INT)
WITH ('connector' = 'filesystem', 'path' = 'csv-dialect.csv', 'format' = 'csv',
  'csv.field-delimiter' = '|', 'csv.quote-character' = '''', 'csv.escape-character' = '\', 'csv.allow-comments' = 'true',
  'csv.null-literal' = 'n/a');

SELECT * FROM t;
