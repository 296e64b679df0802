"""Draw an outcome: a panel for each measure, with the paper's settings apart from the tuned."""

from itertools import product

from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from streamrep.evaluation.plot_styles import styles
from streamrep.evaluation.plots import band, mark_switches, new_figure
from streamrep.experiments.papers.outcome import Outcome, tuning_of

_HEADINGS = {
    "code": "Settings of the authors' code",
    "text": "Settings of the paper's text or theorems",
    "theorem": "Settings of the paper's theorems",
    "tuned": "Tuned settings",
}
_EVERYWHERE = ("default", "custom")


def draw(outcome: Outcome, title: str) -> Figure:
    """Bands are one standard deviation over seeds each way, as in the second paper."""
    curves = outcome.curves
    measures = list(dict.fromkeys(curve.measure for curve in curves))
    groups: dict[str, str] = {}  # the heading of each row or column of panels
    for source, heading in _HEADINGS.items():
        if any(curve.source == source for curve in curves):
            groups.setdefault(tuning_of(source), heading)
    rows, columns = (len(groups), len(measures)) if len(measures) > 1 else (1, len(groups))
    figure, axes = new_figure(rows, columns, size=(max(7.5, 2 + 3.8 * columns), 1.6 + 2.8 * rows))
    looks = styles(curve.policy for curve in curves)
    lines: dict[str, Line2D] = {}
    for ax, (group, measure) in zip(axes, product(groups, measures), strict=True):
        for curve in curves:
            if curve.measure == measure and (tuning_of(curve.source) == group or curve.source in _EVERYWHERE):
                label = curve.policy + (" (default)" if curve.source == "default" else "")
                lines[label] = band(
                    ax, curve.x, curve.runs, label, len(curve.runs) ** 0.5, **looks[curve.policy]
                )
        marks = mark_switches(ax, outcome.switches, outcome.switch)
        ax.set(xlabel=outcome.axis.capitalize(), ylabel=measure.capitalize(), ylim=(0, None))
        ax.xaxis.set_major_locator(MaxNLocator("auto", integer=True, steps=(1, 2, 5, 10)))
        ax.yaxis.set_major_formatter("{x:,.10g}")
        if len(groups) > 1:
            ax.set_title(groups[group], fontsize="medium")
    lines |= {outcome.switch: marks[0]} if marks else {}
    figure.suptitle(f"{title}\n{outcome.setup}")
    figure.legend(
        list(lines.values()),
        list(lines),
        loc="outside lower center",
        ncols=min(len(lines), 2 + columns),
        frameon=False,
    )
    return figure
