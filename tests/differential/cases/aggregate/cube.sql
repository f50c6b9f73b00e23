SELECT currency, customer, SUM(quantity) FROM orders WHERE customer IS NOT NULL GROUP BY CUBE (currency, customer);
