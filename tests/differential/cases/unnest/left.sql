SELECT id, tag FROM parcels LEFT JOIN UNNEST(tags) AS t (tag) ON TRUE;
