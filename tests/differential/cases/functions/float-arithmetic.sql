SELECT
  f + 1,
  f * f,
  f / 3,
  f + d,
  d * i,
  d / 0,
  b + f,
  m * d,
  m + f,
  -d,
  ABS(f),
  SIGN(d),
  f = 1.25,
  d > m
FROM numbers;
