"""Experiments between groups of users. See docs/guides/experiments.md."""
