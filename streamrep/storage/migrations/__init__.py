"""All that knows an older format of the state. docs/reference/state.md lists the formats."""
