SELECT id, customer IN (SELECT customer FROM customers WHERE region IN ('north', 'west')),
  customer NOT IN (SELECT customer FROM customers WHERE region = 'north')
FROM orders;
