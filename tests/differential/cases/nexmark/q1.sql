CREATE TABLE converted (auction BIGINT, bidder BIGINT, price DECIMAL(23, 3), `dateTime` TIMESTAMP(3), extra VARCHAR)
WITH ('connector' = 'print');
INSERT INTO converted SELECT auction, bidder, 0.908 * price, `dateTime`, extra FROM bid;
