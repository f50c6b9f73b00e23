CREATE TABLE sourced (origin STRING METADATA FROM 'file.name' VIRTUAL) LIKE customers;
SELECT * FROM sourced;
