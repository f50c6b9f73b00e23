SELECT name, COUNT(*) FROM (SELECT * FROM customers UNION ALL SELECT * FROM customers) GROUP BY name;
