SELECT
  CHAR_LENGTH(s),
  UPPER(s),
  LOWER(s),
  INITCAP(s),
  REVERSE(s),
  ASCII(s),
  CHR(n + 64),
  CHR(n * 100),
  IS_DIGIT(s),
  IS_ALPHA(t),
  IS_DECIMAL(s)
FROM texts;
