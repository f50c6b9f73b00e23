SELECT ts, id FROM timely_orders ORDER BY ts, id DESC;
