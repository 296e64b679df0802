"""A reader for each format of log. Each gives a `Log`."""
