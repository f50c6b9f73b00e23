SELECT
  DATE_FORMAT(ts, 'yyyy-MM-dd HH:mm:ss.SSS'),
  DATE_FORMAT(us, 'yy/M/d h:m:s a SSSSSS'),
  DATE_FORMAT(ts, 'EEE, d MMM yyyy'),
  DATE_FORMAT(ts, 'EEEE MMMM'),
  DATE_FORMAT(ts, 'YYYY-''W''ww D'),
  DATE_FORMAT(ts, 'yyyyMMddkk'),
  FROM_UNIXTIME(n * 100000),
  FROM_UNIXTIME(n, 'HH:mm Z'),
  TO_DATE(DATE_FORMAT(ts, 'dd.MM.yyyy'), 'dd.MM.yyyy'),
  TO_TIMESTAMP(DATE_FORMAT(ts, 'd MMM yy hh:mm a'), 'd MMM yy hh:mm a')
FROM times;
