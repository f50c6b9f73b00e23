-- Sign-up 3 is in no count.
CREATE TABLE signups (
  id INT,
  country STRING,
  arrived AS PROCTIME()
) WITH (
  'connector' = 'filesystem', 'path' = 'signups.csv', 'format' = 'csv'
);

CREATE TABLE signup_counts (
  country STRING,
  signups BIGINT
) WITH ('connector' = 'print');

INSERT INTO signup_counts
SELECT country, COUNT(*)
FROM TABLE(TUMBLE(TABLE signups, DESCRIPTOR(arrived), INTERVAL '30' DAY))
GROUP BY country, window_start, window_end;
