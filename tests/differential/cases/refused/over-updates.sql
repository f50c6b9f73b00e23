-- error: OVER takes only inserts
SELECT SUM(rate) OVER (ORDER BY ts) FROM rates;
