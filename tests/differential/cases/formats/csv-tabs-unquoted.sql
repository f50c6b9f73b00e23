CREATE TABLE t (a STRING, b STRING, c INT)
WITH ('connector' = 'filesystem', 'path' = 'csv-tabs-unquoted.csv', 'format' = 'csv',
  'csv.field-delimiter' = '\t', 'csv.disable-quote-character' = 'true');

SELECT * FROM t;
