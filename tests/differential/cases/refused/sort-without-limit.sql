-- error: needs a time attribute
SELECT id FROM orders ORDER BY price;
