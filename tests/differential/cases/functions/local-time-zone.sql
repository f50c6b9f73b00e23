SET 'table.local-time-zone' = 'Europe/Oslo';
SELECT
  `at`,
  CAST(`at` AS STRING),
  CAST(`at` AS TIMESTAMP(3)),
  CAST(`at` AS DATE),
  CAST(ts AS TIMESTAMP_LTZ(3)),
  HOUR(`at`),
  EXTRACT(DAY FROM `at`),
  FLOOR(`at` TO DAY),
  CEIL(`at` TO HOUR),
  `at` + INTERVAL '1' DAY,
  `at` + INTERVAL '1' MONTH,
  TO_TIMESTAMP_LTZ(n * 1000, 0),
  TO_TIMESTAMP_LTZ(n, 3),
  TO_TIMESTAMP_LTZ(n + 0.25, 0),
  FROM_UNIXTIME(n),
  UNIX_TIMESTAMP(CAST(ts AS STRING)),
  TIMESTAMPDIFF(HOUR, `at`, `at` + INTERVAL '1' DAY),
  `at` > ts
FROM times;
