SELECT SUBSTRING(name FROM 2 FOR 3), POSITION('e' IN name), TRIM(LEADING 'c' FROM name), OVERLAY(name PLACING '#' FROM 2 FOR 1),
  name LIKE 'c%', name NOT LIKE '%!_%' ESCAPE '!', name SIMILAR TO '(a|b)%'
FROM customers;
