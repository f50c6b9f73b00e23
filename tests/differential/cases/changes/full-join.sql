SELECT a.id, a.balance, b.id FROM accounts a FULL JOIN accounts b ON a.id = b.id + 1;
