SELECT
  COALESCE(f, d),
  COALESCE(d, f),
  d + f,
  CASE WHEN y > 0 THEN y ELSE f END,
  COALESCE(y, h) + h,
  GREATEST(m, i),
  NULLIF(m, 12.35),
  1 / 3.0 * y,
  2e0 * y,
  CAST(b AS DOUBLE) / 2,
  CAST(i AS FLOAT),
  f < d,
  b = d
FROM numbers
WHERE y IS NOT NULL;
