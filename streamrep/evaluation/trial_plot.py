"""Regret, subspace error and rank over time, with true and detected switches marked."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from streamrep.evaluation.plot_styles import styles
from streamrep.evaluation.plots import COLOURS, band, mark_switches, new_figure
from streamrep.evaluation.trial import Trial, summarise

#: For each label of a sweep: the policy's name, the setting and its value.
Swept = Mapping[str, tuple[str, str, Any]]

_MARKS = {
    "representation_switch": ("v", "detected switch"),
    "representation_growth": ("^", "detected growth"),
}


def draw_trials(results: Mapping[str, Sequence[Trial]], title: str, swept: Swept | None = None) -> Figure:
    """`results` holds each policy's trials, all on one scenario. Panels that would be empty are left out."""
    learners = {name: trials for name, trials in results.items() if any(any(one.ranks) for one in trials)}
    over_time = (2, 1, 1) if learners else (2,)
    heights = (*over_time, 2) if swept else over_time
    figure, axes = new_figure(len(heights), size=(9, 1.5 + 1.4 * sum(heights)), height_ratios=heights)
    regret, last = axes[0], axes[len(over_time) - 1]
    first, looks = next(iter(results.values()))[0], styles(results)
    tasks = first.checkpoints
    for place, (name, trials) in enumerate(results.items()):
        looks[name]["zorder"] = 3 + 1 / (1 + place)
        band(regret, tasks, [trial.regret_curve() for trial in trials], name, **looks[name])
        _mark_alarms(regret, trials, name, looks[name]["color"])
    if swept:
        _draw_sweep(axes[-1], results, swept, looks)
    truth = {"true rank": _draw_subspaces(axes[1], axes[2], learners, looks)} if learners else {}
    for ax in axes[: len(over_time)]:
        mark_switches(ax, first.switches, "true switch")
        ax.set_xlim(0, tasks[-1])
        ax.tick_params(labelbottom=ax is last)
    drawn = np.concatenate([line.get_ydata() for line in regret.lines if line.get_label() in results])
    if drawn.max() > 10 * drawn.min() > 0:
        regret.set_yscale("log")
    regret.margins(y=0.12)
    regret.set(title=title, ylabel="regret per task")
    last.set(xlabel="tasks finished")
    handles, labels = regret.get_legend_handles_labels()
    entries = dict(zip(labels, handles, strict=True)) | truth
    figure.legend(
        entries.values(),
        entries,
        loc="outside lower center",
        ncols=3 if max(map(len, entries)) > 22 else 4,
        frameon=False,
    )
    return figure


def _draw_subspaces(
    error: Axes, rank: Axes, results: Mapping[str, Sequence[Trial]], looks: Mapping[str, dict[str, Any]]
) -> Line2D:
    """Returns the line of the true rank."""
    for name, trials in results.items():
        tasks, true_ranks = trials[0].checkpoints, trials[0].true_ranks
        band(error, tasks, [trial.errors for trial in trials], name, **looks[name])
        band(rank, tasks, [trial.ranks for trial in trials], name, **looks[name])
    (truth,) = rank.step(tasks, true_ranks, color=COLOURS[-1], linestyle="-", linewidth=6, alpha=0.35)
    error.set(ylabel="subspace error", ylim=(-0.04, 1.04))
    rank.set(ylabel="rank", ylim=(-0.3, None))
    rank.yaxis.set_major_locator(MaxNLocator(nbins=5, integer=True))
    return truth


def _draw_sweep(
    ax: Axes, results: Mapping[str, Sequence[Trial]], swept: Swept, looks: Mapping[str, dict[str, Any]]
) -> None:
    """Regret against the setting, whose values stand evenly in the order given. Other policies are level."""
    values = list(dict.fromkeys(str(value) for _, _, value in swept.values()))
    paths: dict[str, list[tuple[int, float]]] = {}
    for label, trials in results.items():
        found = summarise(trials)
        if label not in swept:
            ax.axhline(found["regret"], **looks[label])
            continue
        name, setting, value = swept[label]
        point = values.index(str(value)), found["regret"]
        paths.setdefault(name, []).append(point)
        ax.errorbar(*point, found["standard_error"], marker="o", capsize=3, color=looks[label]["color"])
    for points in paths.values():
        ax.plot(*zip(*points, strict=True), color=COLOURS[-1], linestyle="-", linewidth=0.9, zorder=1)
    ax.set(xlabel=setting, ylabel="mean regret per task", xticks=range(len(values)), xticklabels=values)


def _mark_alarms(ax: Axes, trials: Sequence[Trial], name: str, colour: object) -> None:
    """Every seed's alarms, along the top edge."""
    for kind, (marker, label) in _MARKS.items():
        if tasks := [task for trial in trials for seen, task in trial.alarms if seen == kind]:
            style: dict[str, Any] = {
                "linestyle": "",
                "marker": marker,
                "color": colour,
                "label": f"{label} ({name})",
            }
            ax.plot(tasks, [0.97] * len(tasks), transform=ax.get_xaxis_transform(), scaley=False, **style)
