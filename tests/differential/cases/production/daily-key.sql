SELECT DATE_FORMAT(ts, 'yyyy-MM-dd') AS `day`, MAX(SUBSTR(DATE_FORMAT(ts, 'HH:mm'), 1, 4) || '0') AS slot, COUNT(DISTINCT customer) FROM orders GROUP BY DATE_FORMAT(ts, 'yyyy-MM-dd');
