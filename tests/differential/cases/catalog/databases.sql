CREATE DATABASE sales;
CREATE VIEW sales.north AS SELECT name FROM customers WHERE region = 'north';
USE sales;
SELECT n.name, c.customer FROM north n JOIN default_database.customers c ON n.name = c.name;
