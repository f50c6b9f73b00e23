SELECT id, part FROM orders, UNNEST(SPLIT(product, 'a')) AS t (part) WHERE id < 8;
