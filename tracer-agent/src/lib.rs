//! Accepts sockets, grants credits, spools, produces to Kafka and hands out rules.
