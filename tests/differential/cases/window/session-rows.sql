SELECT id, window_start, window_end FROM TABLE(SESSION(TABLE timely_orders PARTITION BY currency, DESCRIPTOR(ts), INTERVAL '30' SECOND));
