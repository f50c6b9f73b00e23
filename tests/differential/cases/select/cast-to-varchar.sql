SELECT CAST(name AS VARCHAR(3)), CAST(customer AS STRING), TRY_CAST(name AS INT) FROM customers;
