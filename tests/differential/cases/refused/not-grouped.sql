-- error: `id` is neither in GROUP BY
SELECT id, COUNT(*) FROM orders GROUP BY product;
