CREATE CATALOG spare WITH ('type' = 'generic_in_memory', 'default-database' = 'main');
USE CATALOG spare;
CREATE VIEW names AS SELECT name FROM default_catalog.default_database.customers;
SELECT * FROM spare.main.names;
