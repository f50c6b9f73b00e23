SELECT currency, COUNT(*) FILTER (WHERE quantity > 4), COUNT(DISTINCT customer) FILTER (WHERE product = 'tea')
FROM orders GROUP BY currency;
