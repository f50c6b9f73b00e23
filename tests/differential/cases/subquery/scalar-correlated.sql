SELECT id FROM orders o WHERE price = (SELECT MAX(price) FROM orders i WHERE i.product = o.product);
