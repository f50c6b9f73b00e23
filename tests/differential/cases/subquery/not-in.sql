SELECT id FROM orders WHERE customer NOT IN (SELECT customer FROM customers WHERE region = 'north');
