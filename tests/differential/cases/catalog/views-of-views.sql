CREATE VIEW big (n, total) AS SELECT id, price * quantity FROM orders WHERE quantity > 3;
CREATE TEMPORARY VIEW bigger AS SELECT * FROM big WHERE total > 100;
SELECT n, total FROM bigger;
