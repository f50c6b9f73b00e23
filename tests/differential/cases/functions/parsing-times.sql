SELECT
  s,
  TO_TIMESTAMP(s),
  TO_TIMESTAMP(s, 'dd/MM/yyyy'),
  TO_TIMESTAMP(s, 'yyyyMMdd'),
  TO_TIMESTAMP(s, 'yyyy-MM-dd''T''HH:mm:ss'),
  TO_TIMESTAMP(s, 'yyyy-MM-dd HH:mm'),
  UNIX_TIMESTAMP(s),
  UNIX_TIMESTAMP(s, 'yyyy-MM-dd'),
  DATE_FORMAT(s, 'yyyy/MM/dd HH'),
  CONVERT_TZ(s, 'UTC', 'America/New_York')
FROM spellings
WHERE s NOT LIKE '2023-02-30%' OR s IS NULL;
