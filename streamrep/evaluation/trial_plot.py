"""Regret, subspace error and rank over time, with true and detected switches marked."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from streamrep.evaluation.plots import COLOURS, band, new_figure
from streamrep.evaluation.trial import Trial

_MARKS = {
    "representation_switch": ("v", "detected switch"),
    "representation_growth": ("^", "detected growth"),
}


def draw_trials(results: Mapping[str, Sequence[Trial]], title: str) -> Figure:
    """`results` holds each policy's trials, all on one scenario."""
    figure, (regret, error, rank) = new_figure(3, size=(9, 7), sharex=True, height_ratios=(2, 1, 1))
    first = next(iter(results.values()))[0]
    tasks = first.checkpoints
    starts = np.array([0, *tasks[:-1]])
    for place, (name, trials) in enumerate(results.items()):
        means = [np.add.reduceat(trial.regret, starts) / (tasks - starts) for trial in trials]
        line = band(regret, tasks, means, name, linewidth=1.3, zorder=3 + 1 / (1 + place))
        if any(any(trial.ranks) for trial in trials):
            style: dict[str, Any] = {
                "color": line.get_color(),
                "linestyle": line.get_linestyle(),
                "zorder": line.zorder,
            }
            band(error, tasks, [trial.errors for trial in trials], name, linewidth=1.3, **style)
            band(rank, tasks, [trial.ranks for trial in trials], name, linewidth=1.3, **style)
        _mark_alarms(regret, trials, name, line.get_color())
    truth = rank.step(tasks, first.true_ranks, color=COLOURS[-1], linestyle="-", linewidth=6, alpha=0.35)
    truth[0].set_label("true rank")
    for ax in (regret, error, rank):
        ax.grid(visible=False, axis="x")
        for task in first.switches:
            ax.axvline(task, color=COLOURS[-1], linestyle="--", linewidth=0.9, label="true switch")
    drawn = np.concatenate([line.get_ydata() for line in regret.lines if line.get_label() in results])
    if drawn.max() > 10 * drawn.min() > 0:
        regret.set_yscale("log")
    regret.margins(y=0.12)
    regret.set(title=title, ylabel="regret per task", xlim=(0, tasks[-1]))
    error.set(ylabel="subspace error", ylim=(-0.04, 1.04))
    rank.set(ylabel="rank", xlabel="tasks finished", ylim=(-0.3, None))
    rank.yaxis.set_major_locator(MaxNLocator(nbins=5, integer=True))
    handles, labels = regret.get_legend_handles_labels()
    entries = dict(zip(labels, handles, strict=True)) | {"true rank": truth[0]}
    figure.legend(entries.values(), entries, loc="outside lower center", ncols=4, frameon=False)
    return figure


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
