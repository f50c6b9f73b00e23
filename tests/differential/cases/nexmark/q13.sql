-- error: lookup join
-- Flink's own filesystem connector cannot be looked up.
CREATE TABLE side (k BIGINT, v VARCHAR) WITH ('connector' = 'filesystem', 'path' = '../../data/customers.csv', 'format' = 'csv');
SELECT b.auction, b.bidder, b.price, b.`dateTime`, s.v
FROM (SELECT *, PROCTIME() AS seen FROM bid) b JOIN side FOR SYSTEM_TIME AS OF b.seen AS s ON MOD(b.auction, 10000) = s.k;
