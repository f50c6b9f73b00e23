SELECT * FROM (SELECT id, product, price, LAG(price, 1) OVER w AS before_, AVG(price) OVER w AS mean FROM orders WINDOW w AS (PARTITION BY product ORDER BY ts)) WHERE price > before_ * 1.5;
