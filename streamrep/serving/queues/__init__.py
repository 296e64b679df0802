"""Commands from Kafka or Redis Streams, each applied once. See docs/guides/queues.md."""
