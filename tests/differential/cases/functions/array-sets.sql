SELECT
  ARRAY_CONCAT(a, b),
  ARRAY_UNION(a, b),
  ARRAY_EXCEPT(a, b),
  ARRAY_INTERSECT(a, b),
  a = b,
  a = ARRAY[2, 4]
FROM collections;
