SELECT /*+ STATE_TTL('o' = '1h') */ currency, MAX(quantity) FROM orders o GROUP BY currency;
