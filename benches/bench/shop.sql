CREATE TABLE orders (
  id BIGINT, customer STRING, shop STRING, cents INT, placed TIMESTAMP(3),
  WATERMARK FOR placed AS placed - INTERVAL '5' SECOND
) WITH ('connector' = 'filesystem', 'path' = 'orders.csv', 'format' = 'csv');

CREATE TABLE payments (
  order_id BIGINT, means STRING, paid TIMESTAMP(3),
  WATERMARK FOR paid AS paid - INTERVAL '5' SECOND
) WITH ('connector' = 'filesystem', 'path' = 'payments.csv', 'format' = 'csv');

CREATE TABLE shops (shop STRING, town STRING) WITH ('connector' = 'filesystem', 'path' = 'shops.csv', 'format' = 'csv');

CREATE TABLE located (id BIGINT, town STRING) WITH ('connector' = 'blackhole');
CREATE TABLE takings (shop STRING, opened TIMESTAMP(3), orders BIGINT, cents INT) WITH ('connector' = 'blackhole');
CREATE TABLE settled (id BIGINT, means STRING, fee INT) WITH ('connector' = 'blackhole');
CREATE TABLE spending (customer STRING, orders BIGINT, cents INT, PRIMARY KEY (customer) NOT ENFORCED)
WITH ('connector' = 'blackhole');

EXECUTE STATEMENT SET BEGIN
INSERT INTO takings
SELECT shop, window_start, COUNT(*), SUM(cents)
FROM TABLE(TUMBLE(TABLE orders, DESCRIPTOR(placed), INTERVAL '1' MINUTE)) GROUP BY shop, window_start, window_end;

INSERT INTO settled SELECT o.id, p.means, o.cents * 3 / 100 FROM orders o JOIN payments p ON o.id = p.order_id;

INSERT INTO located SELECT o.id, s.town FROM orders o JOIN shops s ON o.shop = s.shop;

INSERT INTO spending SELECT customer, COUNT(*), SUM(cents) FROM orders GROUP BY customer;
END;
