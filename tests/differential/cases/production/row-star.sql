SELECT id, p.address.* FROM parcels p;
