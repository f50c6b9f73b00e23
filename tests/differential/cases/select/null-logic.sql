SELECT id, quantity > 4 AND customer < 3, quantity > 4 OR customer < 3, NOT quantity > 4, quantity > 4 IS NOT TRUE FROM orders;
