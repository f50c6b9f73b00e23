CREATE TABLE totals (currency STRING, n BIGINT, PRIMARY KEY (currency) NOT ENFORCED) WITH ('connector' = 'print');
INSERT INTO totals SELECT currency, COUNT(*) FROM orders GROUP BY currency;
