SELECT id, CASE product WHEN 'tea', 'jam' THEN 'sweet' WHEN 'rye' THEN 'dry' END,
  CASE WHEN quantity > 5 THEN price ELSE quantity END
FROM orders;
