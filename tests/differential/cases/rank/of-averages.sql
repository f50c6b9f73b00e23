SELECT * FROM (
  SELECT *, ROW_NUMBER() OVER (ORDER BY mean DESC) AS place FROM (SELECT currency, AVG(price) AS mean FROM orders GROUP BY currency))
WHERE place <= 2;
