SELECT window_start, COUNT(DISTINCT CASE WHEN quantity > 5 THEN customer END) AS big,
  ROUND(100.0 * SUM(IF(currency = 'EUR', 1, 0)) / NULLIF(COUNT(1), 0), 1) AS share
FROM TABLE(CUMULATE(TABLE orders, DESCRIPTOR(ts), INTERVAL '1' MINUTES, INTERVAL '1' HOURS))
WHERE product IS NOT NULL GROUP BY window_start, window_end HAVING window_end < TIMESTAMP '2024-03-01 09:07:00';
