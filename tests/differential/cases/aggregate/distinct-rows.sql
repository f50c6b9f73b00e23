SELECT DISTINCT customer, currency FROM orders;
