WITH orders AS (SELECT id, product FROM orders WHERE id < 12), teas (n) AS (SELECT id FROM orders WHERE product = 'tea')
SELECT n FROM teas;
