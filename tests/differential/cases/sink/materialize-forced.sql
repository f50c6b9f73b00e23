SET 'table.exec.sink.upsert-materialize' = 'FORCE';
CREATE TABLE copied WITH ('connector' = 'print') LIKE accounts (EXCLUDING OPTIONS);
INSERT INTO copied SELECT * FROM accounts;
