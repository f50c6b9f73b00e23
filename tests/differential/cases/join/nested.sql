SELECT c.name, o.id, p.id
FROM customers c LEFT JOIN (orders o JOIN payments p ON o.id = p.order_id) ON c.customer = o.customer;
