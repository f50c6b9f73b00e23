SELECT currency, id FROM (SELECT *, ROW_NUMBER() OVER (PARTITION BY currency ORDER BY ts) AS n FROM orders WHERE id > 4) WHERE n = 1;
