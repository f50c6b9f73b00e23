SELECT currency, COUNT(DISTINCT customer), COUNT(DISTINCT customer) FILTER (WHERE quantity > 4),
  SUM(DISTINCT customer) FILTER (WHERE product = 'tea'), SESSION_END(ts, INTERVAL '20' SECOND)
FROM timely_orders GROUP BY currency, SESSION(ts, INTERVAL '20' SECOND);
