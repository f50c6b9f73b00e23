SELECT o.id, c.name, p.amount FROM orders o, customers c, payments p WHERE o.customer = c.customer AND p.order_id = o.id;
