-- compare: tables
-- Windows of processing time depend on the clock. All of them close while the file's last event waits, so their sum
-- does not.
CREATE VIEW timed AS SELECT e.bid.bidder AS bidder, PROCTIME() AS seen FROM events e
WHERE PAUSE(CASE WHEN event_type = 3 THEN 3000 ELSE 0 END) AND event_type >= 2;
SELECT bidder, SUM(bids)
FROM (SELECT bidder, COUNT(*) AS bids FROM TABLE(TUMBLE(TABLE timed, DESCRIPTOR(seen), INTERVAL '1' SECOND))
      GROUP BY bidder, window_start, window_end)
WHERE bidder IS NOT NULL GROUP BY bidder;
