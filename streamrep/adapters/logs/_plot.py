"""A replay's report as one figure."""

import os
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from streamrep._text import printable
from streamrep._types import Matrix
from streamrep.evaluation.plots import COLOURS, new_figure, save_figure

if TYPE_CHECKING:
    from streamrep.adapters.logs._report import Interval, Report

_DIRECTIONS = 2
_LABEL_LENGTH = 28


def draw(report: "Report", path: str | os.PathLike[str]) -> None:
    directions = report.directions[:_DIRECTIONS]
    figure, axes = new_figure(2 if directions else 1, 2, size=(11, 7 if directions else 4.2))
    _values(axes[0], report)
    _cold_start(axes[1], report)
    for number, (ax, direction) in enumerate(zip(axes[2:], directions, strict=False), 1):
        _direction(ax, direction, f"Direction {number} of {report.rank}")
    for ax in axes[2 + len(directions) :]:
        ax.set_visible(False)
    figure.suptitle(report.verdict, wrap=True, fontsize=11)
    if report.rank is not None:
        tasks, shifts = report.switches["task_switch"], report.switches["representation_switch"]
        found = f"Rank {report.rank}; task switches: {tasks:,}; representation switches: {shifts:,}"
        figure.supxlabel(found, fontsize=9)
    save_figure(figure, path)


def _columns(intervals: "list[Interval]") -> Matrix:
    return np.array([(one.value, one.low, one.high) for one in intervals], float).reshape(-1, 3).T


def _values(ax: Axes, report: "Report") -> None:
    for place, (value, low, high) in enumerate(_columns(list(report.policies.values())).T):
        colour = COLOURS[place % len(COLOURS)]
        ax.plot([low, high], [place, place], "-", color=colour, linewidth=2)
        ax.plot(value, place, "o", color=colour)
    labels = [
        name if getattr(value, "supported", True) else f"{name}\n(unsupported)"
        for name, value in report.policies.items()
    ]
    ax.set_yticks(range(len(labels)), labels)
    ax.set(title="Mean reward, with 95% intervals", xlabel="Reward", ylim=(len(labels) - 0.5, -0.5))


def _cold_start(ax: Axes, report: "Report") -> None:
    ax.set(title="Cold start", xlabel="A user's 1st, 2nd, ... interaction", ylabel="Mean reward")
    if report.users < 2:
        ax.text(0.5, 0.5, "The log has too few users for a curve", ha="center", transform=ax.transAxes)
        ax.set(xticks=[], yticks=[])
        return
    for name, curve in report.cold_start.items():
        value, low, high = _columns(curve)
        turns = np.arange(1, len(curve) + 1)
        (line,) = ax.plot(turns, value, marker=".", label=name)
        ax.fill_between(turns, low, high, color=line.get_color(), alpha=0.12, linewidth=0)
    ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    ax.legend(frameon=False, fontsize=9, loc="center left", bbox_to_anchor=(1, 0.5))


def _direction(ax: Axes, leading: list[dict[str, Any]], title: str) -> None:
    ordered = sorted(leading, key=lambda entry: entry["loading"])
    loadings = [entry["loading"] for entry in ordered]
    ax.barh(range(len(ordered)), loadings, color=[COLOURS[5] if x > 0 else COLOURS[7] for x in loadings])
    names = [printable(entry["feature"]) for entry in ordered]
    labels = [name if len(name) <= _LABEL_LENGTH else name[: _LABEL_LENGTH - 1] + "…" for name in names]
    ax.set_yticks(range(len(ordered)), labels, fontsize=9)
    ax.set(title=title, xlabel="Loading")
