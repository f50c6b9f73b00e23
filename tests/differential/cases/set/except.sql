(SELECT customer FROM customers) EXCEPT (SELECT customer FROM orders WHERE id < 10);
