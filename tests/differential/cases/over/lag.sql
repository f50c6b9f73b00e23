SELECT id, LAG(price) OVER w, LAG(id, 2, 0) OVER w FROM orders WINDOW w AS (PARTITION BY currency ORDER BY arrived);
