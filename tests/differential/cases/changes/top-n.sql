SELECT * FROM (SELECT id, balance, ROW_NUMBER() OVER (ORDER BY balance DESC, id) AS place FROM accounts) WHERE place <= 2;
