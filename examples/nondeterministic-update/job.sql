-- Reserved seats per hall, stamped with the time at which each was seen. Cancelled reservations never leave.
CREATE TABLE reservations (
  id INT,
  hall_id INT,
  seats INT
) WITH ('connector' = 'filesystem', 'path' = 'reservations.json', 'format' = 'debezium-json');

CREATE TABLE halls (
  id INT,
  hall STRING
) WITH ('connector' = 'filesystem', 'path' = 'halls.csv', 'format' = 'csv');

CREATE TABLE seating (
  reservation INT,
  hall STRING,
  seats INT,
  seen_at TIMESTAMP(3)
) WITH ('connector' = 'print');

-- PAUSE stands in for the time that passes between changes.
CREATE VIEW stamped AS
SELECT id, hall_id, seats, LOCALTIMESTAMP AS seen_at FROM reservations WHERE PAUSE(100);

INSERT INTO seating
SELECT r.id, h.hall, r.seats, r.seen_at
FROM stamped r JOIN halls h ON r.hall_id = h.id;
