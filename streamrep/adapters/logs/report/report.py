"""What `replay` returns: its findings, which can also be drawn or written as a page."""

import os
from dataclasses import dataclass

from streamrep.adapters.logs.report.findings import Findings


@dataclass(frozen=True, slots=True)
class Report(Findings):
    """docs/guides/replay.md describes each field."""

    def plot(self, path: str | os.PathLike[str]) -> None:
        """Draw the policies' values, the lift and the rest as one figure."""
        from streamrep.adapters.logs.report.plots import draw

        draw(self, path)

    def write_html(self, path: str | os.PathLike[str]) -> None:
        """Write one self-contained page: the verdict, the plots, how the log was read, and the doubts."""
        from streamrep.adapters.logs.report.html_page import write_page

        write_page(self, path)
