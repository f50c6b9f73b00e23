SELECT ARRAY[id, quantity], MAP['n', id], ROW(id, product), (id, currency) FROM orders WHERE id < 5;
