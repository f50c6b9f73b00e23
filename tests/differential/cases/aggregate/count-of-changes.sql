SELECT COUNT(*) FROM accounts;
