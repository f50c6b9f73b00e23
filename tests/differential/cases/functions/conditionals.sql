SELECT
  CASE WHEN n > 2 THEN 'large' WHEN n > 0 THEN 'few' ELSE 'no' END,
  CASE t WHEN 'o' THEN 1 WHEN ',' THEN 2.5 END,
  COALESCE(t, s, 'none'),
  IFNULL(n, -1),
  NULLIF(s, ''),
  IF(n > 1, s, t),
  IF(n > 1, 1, 2.5),
  GREATEST(n, 2),
  LEAST(s, t),
  GREATEST(n, 1.5)
FROM texts;
