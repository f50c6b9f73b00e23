SELECT * FROM customers /*+ OPTIONS('csv.null-literal' = 'north', 'csv.ignore-parse-errors' = 'true') */;
