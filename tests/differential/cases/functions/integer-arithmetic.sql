SELECT
  y + y,
  y * h,
  h + h,
  i + 1,
  i * i,
  i - b,
  b * 2,
  -i,
  -y,
  i / 4,
  b / y,
  i % 5,
  MOD(b, 7),
  MOD(y, i),
  ABS(i),
  ABS(y),
  SIGN(b)
FROM numbers;
