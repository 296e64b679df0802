"""A model behind a log on the disk: its folder, its checkpoints and its idempotency keys."""
