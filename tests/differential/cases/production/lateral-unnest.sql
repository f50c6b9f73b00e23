SELECT p.id, i.sku FROM parcels p LEFT JOIN UNNEST(p.items) AS i (sku, pieces) ON TRUE;
