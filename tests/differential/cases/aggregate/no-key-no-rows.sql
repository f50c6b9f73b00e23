SELECT COUNT(*) FROM orders WHERE id < 0;
