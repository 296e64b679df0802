"""State as bytes. Internal; docs/reference/state.md has the format.

A class declares its state with `schema`. `codec` turns it into plain data, `plain` turns that into records,
`statefile` frames and seals them, and `files` writes them. `migrations` reads older formats.
"""
