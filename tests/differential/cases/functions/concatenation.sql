SELECT
  s || '-' || t,
  CONCAT(s, t, '!'),
  CONCAT_WS(t, s, 'x', CAST(NULL AS STRING), ''),
  REPEAT(t, ABS(n)),
  REPLACE(s, t, '#'),
  LPAD(s, n, 'xy'),
  RPAD(s, n, t)
FROM texts;
