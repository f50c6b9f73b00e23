CREATE TABLE t (id INT, code STRING, price DOUBLE, fixed BIGINT, noise STRING)
WITH ('connector' = 'datagen', 'fields.id.kind' = 'sequence', 'fields.id.start' = '-1', 'fields.id.end' = '2',
  'fields.code.kind' = 'sequence', 'fields.code.start' = '8', 'fields.code.end' = '99',
  'fields.price.kind' = 'sequence', 'fields.price.start' = '5', 'fields.price.end' = '99',
  'fields.fixed.min' = '7', 'fields.fixed.max' = '8', 'fields.noise.length' = '3');

SELECT id, code, price, fixed IN (7, 8), CHAR_LENGTH(noise) FROM t;
