-- Trips with their fares. Long trips go missing.
SET 'table.exec.state.ttl' = '2 s';

CREATE TABLE taxi_events (
  id INT,
  kind STRING,
  trip STRING,
  zone STRING,
  fare INT,
  wait_ms INT
) WITH (
  'connector' = 'filesystem', 'path' = 'taxi_events.csv', 'format' = 'csv', 'csv.null-literal' = ''
);

CREATE TABLE paid_trips (
  trip STRING,
  zone STRING,
  fare INT
) WITH ('connector' = 'print');

-- PAUSE stands in for the time that passes between events.
CREATE VIEW feed AS SELECT * FROM taxi_events WHERE PAUSE(wait_ms);
CREATE VIEW pickups AS SELECT trip, zone FROM feed WHERE kind = 'pickup';
CREATE VIEW payments AS SELECT trip, fare FROM feed WHERE kind = 'payment';

INSERT INTO paid_trips
SELECT s.trip, s.zone, p.fare
FROM pickups s JOIN payments p ON s.trip = p.trip;
