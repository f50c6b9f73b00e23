CREATE TABLE copy_ WITH ('csv.ignore-parse-errors' = 'true') LIKE orders (INCLUDING ALL OVERWRITING OPTIONS);
SELECT COUNT(*) FROM copy_ /*+ OPTIONS('scan.watermark.idle-timeout' = '1 min') */;
