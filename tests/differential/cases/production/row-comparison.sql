SELECT id FROM orders WHERE (product, currency) IN (('tea', 'EUR'), ('jam', 'NOK'));
