-- In two phases, Flink adds the doubles up in another order.
SET 'table.optimizer.agg-phase-strategy' = 'ONE_PHASE';
CREATE TABLE clicks (id BIGINT, customer INT, product STRING, quantity INT, price DOUBLE, currency VARCHAR(3), stamp STRING,
  event_time AS TO_TIMESTAMP_LTZ(UNIX_TIMESTAMP(stamp) * 1000, 3), WATERMARK FOR event_time AS event_time - INTERVAL '0.5' SECOND
) WITH ('connector' = 'filesystem', 'path' = '../../data/orders.csv', 'format' = 'csv', 'csv.ignore-parse-errors' = 'true');
SELECT CAST(window_start AS STRING), SUM(price) FROM TABLE(TUMBLE(TABLE clicks, DESCRIPTOR(event_time), INTERVAL '1' MINUTE)) GROUP BY window_start, window_end;
