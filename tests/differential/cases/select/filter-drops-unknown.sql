SELECT id FROM orders WHERE product <> 'tea' AND NOT (quantity < 3);
