-- error: UPPER cannot be applied to (ARRAY<INT>)
SELECT UPPER(a) FROM collections;
