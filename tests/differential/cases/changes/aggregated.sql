SELECT region, COUNT(*), SUM(balance), MIN(balance), MAX(balance), AVG(balance) FROM accounts GROUP BY region;
