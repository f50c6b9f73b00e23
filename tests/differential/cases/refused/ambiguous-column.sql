-- error: `id` is ambiguous
SELECT id FROM orders o JOIN payments p ON o.id = p.order_id;
