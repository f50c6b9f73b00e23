SELECT
  m + m,
  m - i,
  m * m,
  m * 1.1,
  m * b,
  m / 3,
  m / y,
  i / m,
  m / 0.7,
  1.0 * i / 3,
  MOD(m, 0.3),
  -m,
  ABS(m),
  SIGN(m),
  m = 12.350
FROM numbers;
