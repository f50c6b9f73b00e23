SELECT
  n > 0 AND t = 'o',
  n > 0 OR t = 'x',
  NOT (n > 1),
  (n > 1) IS TRUE,
  (n > 1) IS NOT FALSE,
  (n > 1) IS UNKNOWN,
  t IS DISTINCT FROM 'x',
  n IS NOT DISTINCT FROM CAST(NULL AS INT),
  n IN (1, 3),
  n NOT IN (1, NULL),
  n BETWEEN 0 AND 2,
  s < t,
  n > '1'
FROM texts;
