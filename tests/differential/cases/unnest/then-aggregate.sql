SELECT tag, COUNT(*) FROM parcels p, UNNEST(p.tags) AS t (tag) GROUP BY tag;
