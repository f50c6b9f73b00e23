SELECT id, k, v FROM parcels, UNNEST(labels) AS l (k, v);
