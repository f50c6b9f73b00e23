SELECT id, quantity * 2 + 1, price * quantity, -quantity, quantity / 2, quantity % 3 FROM orders;
