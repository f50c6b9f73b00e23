-- error: division by zero
SELECT i / (y - 7) FROM numbers;
