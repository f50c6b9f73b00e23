SELECT n * 2, word FROM (VALUES (1, 'a'), (2.5, 'bcd'), (CAST(NULL AS INT), 'ef')) AS t (n, word);
