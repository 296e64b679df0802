"""A replay's report as plots."""

import os
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, PercentFormatter

from streamrep.adapters.logs.report.text_tables import measure
from streamrep.core.text import printable
from streamrep.core.types import Matrix
from streamrep.evaluation.plots import COLOURS, new_figure, save_figure

if TYPE_CHECKING:
    from streamrep.adapters.logs.report.findings import Findings, Interval, Ranking

_LABEL_LENGTH = 24
_SHARE = "Share"


def panels(report: "Findings") -> list[Callable[[Axes], None]]:
    """Each plot that the report has figures for, as a function that draws it."""
    what, first = measure(report), next(iter(report.policies))
    title = f"{what if report.ranking else 'Mean reward'}, with 95% intervals"
    found: list[Callable[[Axes], None]] = [partial(_values, report, report.policies, title, what)]
    if report.lift:
        found.append(partial(_lift, report, f"Lift of {first} over each", what))
    if report.ranking:
        found.append(partial(_groups, report.ranking))
        for name, label in (("recall", "Recall"), ("hit_rate", "Hit rate"), ("coverage", "Catalogue shown")):
            shares = {policy: getattr(value, name) for policy, value in report.policies.items()}
            found.append(partial(_values, report, shares, label, _SHARE))
    elif report.users > 1:
        found.append(partial(_cold_start, report))
    for number, direction in enumerate(report.directions[:3], 1):
        found.append(partial(_direction, direction, f"{report.learner}: direction {number} of {report.rank}"))
    return found


def draw(report: "Findings", path: str | os.PathLike[str]) -> None:
    found = panels(report)[:6]
    width, height = min(len(found), 3), 1 + (len(found) > 3)
    figure, axes = new_figure(height, width, size=(2 + 4 * width, 1.3 + 3.1 * height))
    for panel, ax in zip(found, axes, strict=False):
        panel(ax)
    for ax in axes[len(found) :]:
        ax.set_visible(False)
    figure.suptitle(report.verdict, wrap=True, fontsize=11)
    if report.rank is not None:
        tasks, shifts = report.switches["task_switch"], report.switches["representation_switch"]
        switches = f"task switches: {tasks:,}; representation switches: {shifts:,}"
        figure.supxlabel(f"{report.learner}: rank {report.rank}; {switches}", fontsize=9)
    save_figure(figure, path)


def _columns(intervals: "list[Interval]") -> Matrix:
    return np.array([(one.value, one.low, one.high) for one in intervals], float).reshape(-1, 3).T


def _values(report: "Findings", intervals: "dict[str, Interval]", title: str, unit: str, ax: Axes) -> None:
    """A row for each policy, in the same place and colour in every panel."""
    names = list(report.policies)
    for name, (value, low, high) in zip(intervals, _columns(list(intervals.values())).T, strict=True):
        place = names.index(name)
        colour = COLOURS[place % len(COLOURS)]
        ax.plot([low, high], [place, place], "-", color=colour, linewidth=2)
        ax.plot(value, place, "o", color=colour)
    labels = [
        name if getattr(report.policies[name], "supported", True) else f"{name}\n(unsupported)"
        for name in intervals
    ]
    ax.set_yticks([names.index(name) for name in intervals], labels)
    ax.set_ylim(len(names) - 0.5, -0.5)
    ax.locator_params("x", nbins=5)
    ax.set(title=title, xlabel=unit)
    if report.ranking and intervals is not report.lift:
        ax.update_datalim([(0, 0)])
    if unit == _SHARE:
        ax.xaxis.set_major_formatter(PercentFormatter(1))


def _lift(report: "Findings", title: str, unit: str, ax: Axes) -> None:
    _values(report, report.lift, title, f"Difference in {unit.replace('Reward', 'reward')}", ax)
    ax.axvline(0, color="black", linewidth=0.8)


def _groups(ranking: "Ranking", ax: Axes) -> None:
    groups = {title: group for title, group in ranking.groups.items() if title != "all" and group.users}
    names = list(ranking.groups["all"].policies)
    for place, name in enumerate(names):
        value, low, high = _columns([group.policies[name] for group in groups.values()])
        rows = np.arange(len(groups)) + 0.6 * ((place + 0.5) / len(names) - 0.5)
        (line,) = ax.plot(value, rows, "o", markersize=4, label=name)
        ax.hlines(rows, low, high, line.get_color(), linewidth=2)
    ax.set_yticks(range(len(groups)), [f"{x.replace('_', ' ')}\n({groups[x].users:,} users)" for x in groups])
    ax.set(title=f"nDCG@{ranking.top} by group", xlabel=f"nDCG@{ranking.top}", ylim=(len(groups) - 0.4, -0.6))
    ax.legend(frameon=False, fontsize=9)


def _cold_start(report: "Findings", ax: Axes) -> None:
    ax.set(title="Cold start", xlabel="A user's 1st, 2nd, ... interaction", ylabel="Mean reward")
    for name, curve in report.cold_start.items():
        value, low, high = _columns(curve)
        turns = np.arange(1, len(curve) + 1)
        (line,) = ax.plot(turns, value, marker=".", label=name)
        ax.fill_between(turns, low, high, color=line.get_color(), alpha=0.12, linewidth=0)
    ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    ax.legend(frameon=False, fontsize=9, loc="center left", bbox_to_anchor=(1, 0.5))


def _direction(leading: list[dict[str, Any]], title: str, ax: Axes) -> None:
    ordered = sorted(leading, key=lambda entry: entry["loading"])
    loadings = [entry["loading"] for entry in ordered]
    ax.barh(range(len(ordered)), loadings, color=[COLOURS[5] if x > 0 else COLOURS[7] for x in loadings])
    for place, entry in enumerate(ordered):  # across the axis from its bar, so that long names take no room
        name, right = printable(entry["feature"]), entry["loading"] < 0
        label = name if len(name) <= _LABEL_LENGTH else name[: _LABEL_LENGTH - 1] + "…"
        side = "left" if right else "right"
        ax.text(0, place, f" {label} ", ha=side, va="center", fontsize=8.5, in_layout=False)
    reach = 1.05 * max(map(abs, loadings), default=1.0)
    ax.set(title=title, xlabel="Loading", xlim=(-reach, reach), yticks=[])
    ax.spines["left"].set_visible(False)
