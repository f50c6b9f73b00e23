SELECT category, AVG(closing)
FROM (SELECT MAX(b.price) AS closing, a.category FROM auction a, bid b
      WHERE a.id = b.auction AND b.`dateTime` BETWEEN a.`dateTime` AND a.expires GROUP BY a.id, a.category)
GROUP BY category;
