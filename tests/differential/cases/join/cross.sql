SELECT a.name, b.name FROM customers a CROSS JOIN customers b WHERE a.customer > b.customer + 2;
