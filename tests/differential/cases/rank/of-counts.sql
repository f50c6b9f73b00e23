SELECT * FROM (
  SELECT *, ROW_NUMBER() OVER (ORDER BY n DESC, currency) AS place FROM (SELECT currency, COUNT(*) AS n FROM orders GROUP BY currency))
WHERE place <= 2;
