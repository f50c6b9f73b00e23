SELECT id, ROW_NUMBER() OVER (PARTITION BY currency ORDER BY arrived) FROM orders;
