-- error: "1e3" cannot be cast to INT
SELECT CAST(s AS INT) FROM spellings;
