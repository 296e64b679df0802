"""One style for every plot. It uses no pyplot and changes no global matplotlib setting."""

import io
import os
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.text import Text
from matplotlib.ticker import LogFormatter, LogFormatterMathtext
from numpy.typing import ArrayLike

from streamrep.core.errors import InputError
from streamrep.core.text import printable
from streamrep.evaluation.fonts import legible
from streamrep.storage.files import write_atomically

#: Okabe and Ito's colours, which stay distinct under colour blindness, with grey for their faint yellow.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#888888")

_DASHES = ("-", "--", ":")
_FORMATS = ("png", "svg", "pdf", "jpg", "jpeg")


def new_figure(
    rows: int = 1, columns: int = 1, size: tuple[float, float] | None = None, **layout: Any
) -> tuple[Figure, list[Axes]]:
    """A figure of `size` inches, and its axes row by row. `layout` goes to `Figure.subplots`."""
    figure = Figure(figsize=size or (3 + 4 * columns, 1.5 + 2.5 * rows), dpi=110, layout="constrained")
    axes: list[Axes] = list(figure.subplots(rows, columns, squeeze=False, **layout).flat)
    for ax in axes:
        ax.set_prop_cycle(
            color=COLOURS * len(_DASHES), linestyle=[dashes for dashes in _DASHES for _ in COLOURS]
        )
        ax.spines[["top", "right"]].set_visible(False)
        ax.grid(color="#E6E6E6", linewidth=0.6)
        ax.set_axisbelow(True)
    return figure, axes


def band(ax: Axes, x: ArrayLike, runs: ArrayLike, label: str, spread: float = 1.0, **style: Any) -> Line2D:
    """Draw the mean of `runs` (one row a seed), shaded by `spread` standard errors each way."""
    values = np.atleast_2d(np.asarray(runs, dtype=float))
    mean = values.mean(axis=0)
    (line,) = ax.plot(x, mean, label=label, **style)
    if len(values) > 1:
        half = spread * values.std(axis=0, ddof=1) / np.sqrt(len(values))
        ax.fill_between(x, mean - half, mean + half, color=line.get_color(), alpha=0.2, linewidth=0)
    return line


def mark_switches(ax: Axes, places: Sequence[float], label: str) -> list[Line2D]:
    """A dashed upright at each change in the truth, in place of the grid's own."""
    ax.grid(visible=not places, axis="x")
    return [ax.axvline(x, color=COLOURS[-1], linestyle="--", linewidth=0.9, label=label) for x in places]


def check_figure_path(path: str | os.PathLike[str]) -> None:
    """Raise `InputError` if `save_figure` could not write there. Call it before long work."""
    target = Path(path)
    if target.is_dir():
        raise InputError(f"cannot write a plot to {target}: it is a folder")
    if _format(target) not in _FORMATS:
        raise InputError(f"cannot write a plot to {target}: the name must end in .{', .'.join(_FORMATS)}")
    if not target.parent.is_dir():
        raise InputError(f"cannot write a plot to {target}: there is no folder {target.parent}")
    try:
        tempfile.TemporaryFile(dir=target.parent).close()
    except OSError as error:
        raise InputError(f"cannot write a plot to {target}: {error.strerror}") from None


def save_figure(figure: Figure, path: str | os.PathLike[str]) -> None:
    """Write the figure in the format that its name ends in. All text is drawn as typed, never as mathtext."""
    check_figure_path(path)
    for ax in figure.axes:
        for axis in (ax.xaxis, ax.yaxis):  # log axes would label their ticks in mathtext
            if isinstance(axis.get_major_formatter(), LogFormatterMathtext):
                axis.set_major_formatter("{x:g}")
            if isinstance(axis.get_minor_formatter(), LogFormatterMathtext):
                axis.set_minor_formatter(LogFormatter())
    for text in figure.findobj(Text):
        text.set_parse_math(False)
        text.set_text("\n".join(map(printable, text.get_text().split("\n"))))
    picture = io.BytesIO()
    with legible(figure.findobj(Text), _format(Path(path))):
        figure.savefig(picture, format=_format(Path(path)))
    try:
        write_atomically(path, picture.getvalue())
    except OSError as error:
        raise InputError(f"cannot write a plot to {os.fspath(path)}: {error.strerror}") from None


def _format(path: Path) -> str:
    return path.suffix[1:].lower()
