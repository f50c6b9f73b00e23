SELECT product, id FROM (SELECT *, ROW_NUMBER() OVER (PARTITION BY product ORDER BY arrived) AS n FROM orders) WHERE n = 1;
