SELECT region, FIRST_VALUE(balance), LAST_VALUE(balance), LISTAGG(CAST(id AS STRING)) FROM accounts GROUP BY region;
