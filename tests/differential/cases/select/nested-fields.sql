SELECT id, address.city, p.address.`position`.x, tags[1], items[1].sku, labels['a'] FROM parcels p;
