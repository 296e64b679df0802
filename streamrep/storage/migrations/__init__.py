"""All that knows an older format of the state. docs/state.md lists the formats."""
