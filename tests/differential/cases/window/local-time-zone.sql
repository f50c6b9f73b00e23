SET 'table.local-time-zone' = 'Asia/Kolkata';
CREATE TABLE instants (
  happened AS TO_TIMESTAMP_LTZ(1709280000 + id * 3000, 0),
  WATERMARK FOR happened AS happened - INTERVAL '12' HOUR
) LIKE orders (EXCLUDING WATERMARKS);
SELECT window_start, window_time, COUNT(*) FROM TABLE(TUMBLE(TABLE instants, DESCRIPTOR(happened), INTERVAL '6' HOUR))
GROUP BY window_start, window_end, window_time;
