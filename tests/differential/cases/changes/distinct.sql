SELECT DISTINCT region FROM accounts;
