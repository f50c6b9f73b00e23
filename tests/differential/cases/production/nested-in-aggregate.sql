SELECT address.city, SUM(CARDINALITY(tags)), MAX(items[1].pieces), LAST_VALUE(labels['a']) FROM parcels GROUP BY address.city;
