SELECT c.*, default_catalog.default_database.orders.id FROM orders, customers c WHERE orders.id = c.customer;
