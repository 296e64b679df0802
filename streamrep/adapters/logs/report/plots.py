"""A replay's report as plots."""

import os
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.ticker import MaxNLocator, PercentFormatter

from streamrep.adapters.logs.log import is_date
from streamrep.adapters.logs.report.explanations import group_name
from streamrep.adapters.logs.report.text_tables import cold_start, large_groups, measure, shares
from streamrep.adapters.logs.report.verdicts import best_baseline
from streamrep.core.text import printable
from streamrep.core.types import Matrix
from streamrep.evaluation.plots import COLOURS, mark_switches, new_figure, save_figure

if TYPE_CHECKING:
    from streamrep.adapters.logs.report.findings import Findings, GroupValues, Interval, Live

_LABEL_LENGTH = 24
_SHARE = "Share"
_BELOW: dict[str, Any] = {
    "frameon": False,
    "fontsize": 9,
    "loc": "upper center",
    "bbox_to_anchor": (0.5, -0.16),
}


def panels(report: "Findings") -> list[Callable[[Axes], None]]:
    """Each plot of the policies that the report has figures for, as a function that draws it."""
    if all(value.value is None for value in report.policies.values()):
        return []
    what, first = measure(report), next(iter(report.policies))
    title = f"{what if report.ranking else 'Mean reward'}, with 95% intervals"
    found: list[Callable[[Axes], None]] = [partial(_values, report, report.policies, title, what)]
    if report.lift:
        found.append(partial(_lift, report, f"Lift of {first} over each", what))
    if report.live and report.live.periods:
        found.append(partial(_over_time, report, report.live))
    if report.ranking:
        if groups := large_groups(report.ranking):
            found.append(partial(_groups, report, groups))
        for name, label in shares(report).items():
            values = {policy: getattr(value, name) for policy, value in report.policies.items()}
            found.append(partial(_values, report, values, label, _SHARE))
    if cold_start(report):
        found.append(partial(_cold_start, report))
    return found


def draw(report: "Findings", path: str | os.PathLike[str]) -> None:
    found = panels(report) or [Axes.set_axis_off]
    for number, direction in enumerate(report.directions[:3], 1):
        found.append(partial(_direction, direction, f"{report.learner}: direction {number} of {report.rank}"))
    del found[6:]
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
        place, colour = names.index(name), _colour(report, name)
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


def _colour(report: "Findings", name: str) -> str:
    return COLOURS[list(report.policies).index(name) % len(COLOURS)]


def _groups(report: "Findings", groups: "dict[str, GroupValues]", ax: Axes) -> None:
    """The first policy beside each group's best baseline."""
    first, marks = next(iter(report.policies)), {}
    for row, group in enumerate(groups.values()):
        for name, shift in ((first, -0.15), (best_baseline(group), 0.15)):
            if name is not None:
                value, colour = group.policies[name], _colour(report, name)
                ax.plot(np.array([value.low, value.high]), [row + shift] * 2, "-", color=colour, linewidth=2)
                (marks[name],) = ax.plot(
                    np.array([value.value]), row + shift, "o", color=colour, markersize=4
                )
    ax.set_yticks(range(len(groups)), [group_name(report, title) for title in groups])
    ax.set(title=f"{measure(report)} by group", xlim=(0, None), ylim=(len(groups) - 0.4, -0.6))
    ax.legend(marks.values(), marks, ncols=3, **_BELOW)


def _over_time(report: "Findings", live: "Live", ax: Axes) -> None:
    dated = is_date(live.periods[0].start) and is_date(live.periods[-1].end)

    def placed(times: list[float]) -> list[float]:
        return [time / 86_400 if dated else time for time in times]  # matplotlib counts days from 1970

    middles = placed([(period.start + period.end) / 2 for period in live.periods])
    for place, name in enumerate(report.policies):
        value, low, high = _columns([period.policies[name] for period in live.periods])
        main, colour = not place or name == live.best_baseline, _colour(report, name)
        ax.plot(middles, value, "-", color=colour, linewidth=2 if main else 0.8, label=name)
        if main:
            ax.fill_between(middles, low, high, color=colour, alpha=0.15, linewidth=0)
    for line in mark_switches(ax, placed([switch.time for switch in live.switches]), "tastes changed")[1:]:
        line.set_label("")
    if dated:
        ax.xaxis.set_major_locator(locator := AutoDateLocator(minticks=3, maxticks=7))  # type: ignore[no-untyped-call]
        ax.xaxis.set_major_formatter(ConciseDateFormatter(locator))  # type: ignore[no-untyped-call]
    ax.set(title=f"{measure(report)} over time", ylim=(0, None))
    ax.legend(ncols=3, **_BELOW)


def _cold_start(report: "Findings", ax: Axes) -> None:
    ax.set(title="Cold start", xlabel="A user's 1st, 2nd, ... interaction", ylabel="Mean reward")
    for name, curve in cold_start(report).items():
        value, low, high = _columns(curve)
        turns, colour = np.arange(1, len(curve) + 1), _colour(report, name)
        ax.plot(turns, value, ".-", color=colour, label=name)
        ax.fill_between(turns, low, high, color=colour, alpha=0.12, linewidth=0)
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
