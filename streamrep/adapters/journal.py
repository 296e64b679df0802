"""The public import path of the journal. See docs/guides/journal.md."""

from streamrep.serving.journal.journal import Journal

__all__ = ["Journal"]
