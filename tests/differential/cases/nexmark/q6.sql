-- error: OVER needs a time attribute
SELECT seller, AVG(price) OVER (PARTITION BY seller ORDER BY won ROWS BETWEEN 10 PRECEDING AND CURRENT ROW)
FROM (SELECT a.seller, b.price, b.`dateTime` AS won, ROW_NUMBER() OVER (PARTITION BY a.id, a.seller ORDER BY b.price DESC) AS n
      FROM auction a, bid b WHERE a.id = b.auction AND b.`dateTime` BETWEEN a.`dateTime` AND a.expires)
WHERE n <= 1;
