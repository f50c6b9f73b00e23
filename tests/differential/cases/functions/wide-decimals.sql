SELECT
  w + w,
  w - m,
  w * m,
  w * w,
  w / m,
  m / w,
  w / 3,
  w * 100,
  COALESCE(w, m),
  CASE WHEN y > 0 THEN m ELSE b END
FROM numbers;
