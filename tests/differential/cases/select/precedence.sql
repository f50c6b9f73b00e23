SELECT id, 1 + id * 2 - 3, 2 - -id, id - 1 - 1, NOT id = 2 OR id = 2 AND quantity = 0, 'a' || product = 'atea' FROM orders;
