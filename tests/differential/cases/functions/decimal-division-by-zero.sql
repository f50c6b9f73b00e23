-- error: division by zero
SELECT m / (m - m) FROM numbers;
