SELECT a.id, a.balance, c.name FROM accounts a JOIN customers c ON a.region = c.region;
