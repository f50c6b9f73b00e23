CREATE TABLE copied WITH ('connector' = 'print') LIKE orders (EXCLUDING ALL);
INSERT INTO copied SELECT id, customer, product, quantity, price, currency, ts FROM orders WHERE id < 4;
