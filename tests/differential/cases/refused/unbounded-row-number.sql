-- error: ROW_NUMBER needs a filter
SELECT id, ROW_NUMBER() OVER (ORDER BY price) FROM orders;
