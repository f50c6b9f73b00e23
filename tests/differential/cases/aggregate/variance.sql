SELECT currency, VAR_POP(quantity), VAR_SAMP(quantity), STDDEV_POP(quantity), STDDEV_SAMP(CAST(id AS DOUBLE))
FROM orders GROUP BY currency;
