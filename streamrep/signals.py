"""What a signal of your own is written with. docs/guides/signals.md has an example."""

from streamrep.recommender.model.signals import Choices, Query, Signal

__all__ = ["Choices", "Query", "Signal"]
