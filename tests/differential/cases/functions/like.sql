SELECT
  s LIKE 'h%',
  s LIKE '%b_',
  s NOT LIKE '%a%b%',
  s LIKE '_____',
  s LIKE '%!%._' ESCAPE '!',
  s LIKE '%\_10%',
  s LIKE '%' || t || '%',
  s LIKE '',
  s SIMILAR TO '[0-9]+',
  s SIMILAR TO '(ab)+%'
FROM texts;
