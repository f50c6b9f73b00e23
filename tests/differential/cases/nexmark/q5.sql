WITH counted AS (
  SELECT auction, COUNT(*) AS bids, window_start AS opened, window_end AS closed
  FROM TABLE(HOP(TABLE bid, DESCRIPTOR(`dateTime`), INTERVAL '2' SECOND, INTERVAL '10' SECOND))
  GROUP BY auction, window_start, window_end)
SELECT c.auction, c.bids
FROM counted c JOIN (SELECT MAX(bids) AS most, opened, closed FROM counted GROUP BY opened, closed) m
ON c.opened = m.opened AND c.closed = m.closed AND c.bids >= m.most;
