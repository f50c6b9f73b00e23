SELECT id, MAX(balance), SUM(balance) FROM accounts GROUP BY id;
