SELECT id FROM timely_orders WHERE (id, customer) IN (SELECT order_id, CAST(customer AS INT) FROM payments);
