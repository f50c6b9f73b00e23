SELECT /*+ STATE_TTL('o' = '1d', 'c' = '2d') */ o.id, c.name FROM orders o JOIN customers c ON o.customer = c.customer;
