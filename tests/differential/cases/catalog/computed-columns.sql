CREATE TABLE priced (total AS price * quantity, minute_start AS FLOOR(ts TO MINUTE)) LIKE orders;
SELECT id, total, minute_start FROM priced WHERE total > 50;
