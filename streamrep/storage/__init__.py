"""State as bytes: `codec` encodes objects, and `files` frames and writes them. Internal."""
