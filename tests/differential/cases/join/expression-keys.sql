SELECT a.id, b.id FROM orders a JOIN orders b ON a.id + 1 = b.id AND UPPER(a.product) = UPPER(b.product);
