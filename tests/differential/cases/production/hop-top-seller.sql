WITH counts AS (SELECT window_start, window_end, product, COUNT(*) AS n FROM TABLE(HOP(TABLE orders, DESCRIPTOR(ts), INTERVAL '30' SECOND, INTERVAL '2' MINUTE)) GROUP BY window_start, window_end, product),
 ranked AS (SELECT *, ROW_NUMBER() OVER (PARTITION BY window_start, window_end ORDER BY n DESC, product) AS rn FROM counts)
SELECT r.window_end, r.product, c.name FROM ranked r LEFT JOIN customers c ON c.customer = r.n WHERE rn = 1;
