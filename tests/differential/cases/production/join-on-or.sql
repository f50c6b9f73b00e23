SELECT o.id, c.name FROM timely_orders o JOIN customers c ON o.customer = c.customer OR o.id = c.customer WHERE o.id < 6;
