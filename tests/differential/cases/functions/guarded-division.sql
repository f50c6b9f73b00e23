SELECT CASE WHEN y <> 7 THEN i / (y - 7) END, y = 7 OR 100 / (y - 7) > 0 FROM numbers;
