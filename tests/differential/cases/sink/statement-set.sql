CREATE TABLE a (product STRING, n BIGINT) WITH ('connector' = 'print', 'print-identifier' = 'a');
CREATE TABLE b (n BIGINT) WITH ('connector' = 'print', 'print-identifier' = 'b');
CREATE VIEW counted AS SELECT product, COUNT(*) AS n FROM orders GROUP BY product;
EXECUTE STATEMENT SET BEGIN
  INSERT INTO a SELECT * FROM counted;
  INSERT INTO b SELECT MAX(n) FROM counted;
END;
