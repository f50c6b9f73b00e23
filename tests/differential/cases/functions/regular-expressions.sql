SELECT
  REGEXP(s, '\d{2}'),
  REGEXP(s, '('),
  REGEXP_EXTRACT(s, '(\w+)\s(\w+)', 2),
  REGEXP_EXTRACT(s, '\w+'),
  REGEXP_EXTRACT(s, '(x)|(b)', 1),
  REGEXP_EXTRACT(s, 'a', 5),
  REGEXP_REPLACE(s, '[aeiou]', '*'),
  REGEXP_REPLACE(s, '(b)', '<$1>'),
  REGEXP_REPLACE(s, '\p{Punct}|\Q.x\E', ''),
  REGEXP_REPLACE(s, '(?i)world', 'there'),
  REGEXP_REPLACE(s, 'b(?=a)|(l)\1', '_'),
  STR_TO_MAP('b=1,a=' || s),
  STR_TO_MAP(s, ',', 'ñ')
FROM texts;
