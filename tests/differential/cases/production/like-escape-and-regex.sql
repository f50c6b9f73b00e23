SELECT id, REGEXP_EXTRACT(product, '^(\w)', 1), product NOT LIKE 't!_%' ESCAPE '!', LPAD(CAST(id AS STRING), 4, '0') FROM orders WHERE product SIMILAR TO '(tea|jam)' AND id < 6;
