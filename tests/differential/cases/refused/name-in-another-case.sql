-- error: did you mean `product`
SELECT PRODUCT FROM orders;
