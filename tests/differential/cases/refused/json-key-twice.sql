-- error: twice
SELECT JSON_OBJECTAGG(KEY currency VALUE id) FROM orders;
