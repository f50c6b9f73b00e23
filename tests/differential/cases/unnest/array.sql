SELECT id, tag FROM parcels CROSS JOIN UNNEST(tags) AS t (tag);
