SELECT s, CAST(s AS TIME) FROM spellings WHERE s LIKE '07:%';
