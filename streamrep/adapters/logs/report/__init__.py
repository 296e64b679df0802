"""A replay's report: its findings, and their tables, plots and page."""
