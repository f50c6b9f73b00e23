//! Moves events from Kafka or a direct channel into the store.
