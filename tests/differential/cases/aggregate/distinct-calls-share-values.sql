SELECT region, COUNT(DISTINCT balance), SUM(DISTINCT balance) FILTER (WHERE id > 2),
  COUNT(DISTINCT balance) FILTER (WHERE MOD(id, 2) = 0)
FROM accounts GROUP BY region;
