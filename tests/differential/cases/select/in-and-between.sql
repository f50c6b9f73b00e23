SELECT id, customer IN (1, 2), customer NOT IN (1, 2), quantity NOT BETWEEN 2 AND 5, quantity BETWEEN SYMMETRIC 6 AND 3
FROM orders WHERE id BETWEEN 3 AND 20;
