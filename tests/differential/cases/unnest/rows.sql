SELECT id, sku, pieces FROM parcels, UNNEST(items) AS i (sku, pieces) WHERE id < 3 OR pieces IS NULL;
