SET 'table.exec.state.ttl' = '1 h';
SELECT currency, MAX(quantity) FROM orders GROUP BY currency;
