SELECT region FROM accounts ORDER BY region LIMIT 3;
