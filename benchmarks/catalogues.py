"""The recommender on real catalogues, beside popularity, iALS, EASE and bandits on each item's mean.

Everything goes through the public Recommender, with its default settings and its exploration on.
catalogue_protocols.py states each protocol, and catalogue_data.py the files that FOLDER holds.
"""

import os

os.environ.update(OPENBLAS_NUM_THREADS="1", OMP_NUM_THREADS="1", MKL_NUM_THREADS="1")

import argparse
import json
import time
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import catalogue_protocols as protocols
import numpy as np
from catalogue_data import CREDITS
from catalogue_protocols import OURS, Methods, Trial
from harness import note, print_header, print_row
from summaries import mean_and_error, ratio_interval

from streamrep.evaluation.plots import COLOURS, check_figure_path, new_figure, save_figure

MEASURES = {
    "top-ten": "Top ten from a history",
    "new-users": "New users after a history",
    "from-nothing": "From nothing",
    "fresh-items": "Fresh items",
    "cold-items": "Items with no history",
}


class Case(NamedTuple):
    protocol: str
    data: str
    variant: str
    methods: Callable[[Trial], Methods]
    measure: str
    #: The peer that the recommender's figure is divided by.
    reference: str

    @property
    def label(self) -> str:
        return ", ".join(filter(None, [self.data, self.variant]))


def _cases() -> list[Case]:
    cases = [
        Case("top-ten", data, "", protocols.top_ten, "nDCG@10", "EASE")
        for data in ("online-retail", "goodbooks")
    ]
    cases += [
        Case("top-ten", "movielens", "", protocols.top_ten_by_time, "nDCG@10", "iALS"),
        Case("top-ten", "jester", "", protocols.top_ten_of_complete, "mean rating", "popularity"),
    ]
    for data in ("goodbooks", "online-retail", "kuairec"):
        cases.append(Case("new-users", data, "", protocols.new_users, "hits in 40", "popularity"))
    for data, names in (
        ("goodbooks", ("tags",)),
        ("goodbooks", ()),
        ("online-retail", ()),
        ("kuairec", ("categories",)),
    ):
        run = partial(protocols.from_nothing, names=names)
        cases.append(Case("from-nothing", data, "".join(names) or "bare ids", run, "hit rate", "popularity"))
    for data, turns, names in (("movielens", 10, ("genres",)), ("jester", 20, ())):
        run = partial(protocols.among_rated, turns=turns, names=names)
        cases.append(
            Case("from-nothing", data, "".join(names) or "bare ids", run, "mean rating", "popularity")
        )
    for variant, own in (("same tastes", False), ("own tastes", True)):
        run = partial(protocols.fresh_items, own_tastes=own)
        cases.append(Case("fresh-items", "simulated", variant, run, "click rate", "Beta sampling"))
    for data, others in (
        ("online-retail", ("price",)),
        ("goodbooks", ("authors", "year", "language", "tags")),
    ):
        for variant, names in {
            "bare ids": (),
            "words": ("title",),
            "embeddings": ("meaning",),
            "other attributes": others,
            "all": ("title", "meaning", *others),
        }.items():
            run = partial(protocols.cold_items, names=names)
            cases.append(Case("cold-items", data, variant, run, "nDCG@10", "random"))
    return cases


def run_case(case: Case, trials: list[Trial], only: str | None) -> dict:
    """Each method's mean and standard error over the seeds, at the best of its settings."""
    runs = defaultdict(list)
    for trial in trials:
        for name, play in case.methods(trial).items():
            if only is None or (name == OURS) == (only == OURS):
                start = time.process_time()
                runs[name].append(play().astype(float))
                figure, seconds = runs[name][-1].mean(), time.process_time() - start
                note(
                    f"{case.protocol} {case.label}, seed {trial.seed}: {name} {figure:.4f} ({seconds:.0f} s)"
                )
    means = {name: [figures.mean() for figures in seeds] for name, seeds in runs.items()}
    best = {name.split(", ")[0]: name for name in sorted(runs, key=lambda name: np.mean(means[name]))}
    figures = {short: (*mean_and_error(means[name]), name) for short, name in reversed(best.items())}
    ratio = ratio_interval(runs[OURS], runs[best[case.reference]]) if only is None else None
    head = {key: getattr(case, key) for key in ("protocol", "label", "measure", "reference")}
    return head | {"seeds": [trial.seed for trial in trials], "figures": figures, "ratio": ratio}


def cells(result: dict) -> list[str]:
    def figure(mean: float, error: float | None) -> str:
        places = 3 if mean < 1 else 2
        return f"{mean:.{places}f}" + ("" if error is None else f" ± {error:.{places}f}")

    figures, ratio = dict(result["figures"]), ""
    ours = figure(*figures.pop(OURS)[:2]) if OURS in figures else ""
    if result["ratio"]:
        value, low, high = result["ratio"]
        ratio = f"{value:.2f} × {result['reference']} ({low:.2f} to {high:.2f})"
    others = "; ".join(f"{name} {figure(mean, error)}" for name, (mean, error, _) in figures.items())
    return [MEASURES[result["protocol"]], result["label"], result["measure"], ours, others, ratio]


def plot(results: list[dict], path: Path) -> None:
    """A panel for each protocol. Each row shows every method over that row's reference."""
    panels = {name: [row for row in results if row["protocol"] == name] for name in MEASURES}
    panels = {name: rows for name, rows in panels.items() if rows}
    heights = [len(rows) + 0.6 for rows in panels.values()]
    figure, axes = new_figure(
        len(panels), 1, (9, 0.28 * sum(heights) + 0.9 * len(panels)), height_ratios=heights
    )
    for ax, (protocol, rows) in zip(axes, panels.items(), strict=True):
        styles: dict[str, int] = {}
        for y, row in enumerate(rows):
            value, low, high = row["ratio"]
            ax.errorbar(value, y, xerr=[[value - low], [high - value]], fmt="o", color=COLOURS[0], label=OURS)
            for name, (mean, _, _) in row["figures"].items():
                if name not in (OURS, row["reference"]):
                    number = styles.setdefault(name, len(styles))
                    share = mean / row["figures"][row["reference"]][0]
                    ax.plot(share, y, "sD^vP"[number], color=COLOURS[1 + number], markersize=5, label=name)
        ax.axvline(1, color="#888888", linewidth=1)
        ax.set_yticks(range(len(rows)), [f"{row['label']} / {row['reference']}" for row in rows])
        ax.set(ylim=(len(rows) - 0.4, -0.6), xlim=(0, None))
        ax.set_title(MEASURES[protocol], loc="left")
        marks = dict(zip(*reversed(ax.get_legend_handles_labels()), strict=True))
        ax.legend(
            marks.values(), marks, loc="center left", bbox_to_anchor=(1, 0.5), frameon=False, fontsize=8
        )
    axes[-1].set_xlabel("Times the peer named on the left; bars are 95% intervals")
    save_figure(figure, path)


def main() -> None:
    cases = _cases()
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, metavar="FOLDER")
    parser.add_argument("--protocols", nargs="+", choices=MEASURES, default=list(MEASURES))
    parser.add_argument("--data", nargs="+", choices=[*CREDITS, "simulated"], help="by default, all")
    parser.add_argument("--variants", nargs="+", choices=sorted({case.variant for case in cases} - {""}))
    parser.add_argument("--seeds", type=int, help="how many; by default 3, and 5 for a simulation")
    parser.add_argument(
        "--validation",
        action="store_true",
        help="for choosing settings: other seeds, and the test split is dropped before another is hidden",
    )
    parser.add_argument("--only", choices=[OURS, "peers"], help="run one side, and give no ratios")
    parser.add_argument("--plot", type=Path, metavar="FILE")
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write the figures there")
    options = parser.parse_args()
    cases = [
        case
        for case in cases
        if case.protocol in options.protocols
        and case.data in (options.data or [case.data])
        and case.variant in (options.variants or [case.variant])
    ]
    if not cases or (options.seeds is not None and options.seeds < 1):
        parser.error("these options leave nothing to run")
    if missing := [c.data for c in cases if c.data in CREDITS and not (options.folder / c.data).is_dir()]:
        parser.error(f"there is no folder {options.folder / missing[0]}")
    if options.plot:
        if options.only:
            parser.error("the plot shows ratios, which need both sides")
        check_figure_path(options.plot)

    print_header("Protocol", "Data", "Measure", OURS, "Peers", "Ratio (95% interval)")
    results, first = [], 100 if options.validation else 0
    for case in cases:
        seeds = range(first, first + (options.seeds or (3 if case.data in CREDITS else 5)))
        trials = [Trial(options.folder, case.data, seed, options.validation) for seed in seeds]
        results.append(run_case(case, trials, options.only))
        print_row(cells(results[-1]))
        if options.json:
            options.json.write_text(json.dumps(results, indent=1), "utf-8")
    print("\n± is the standard error over seeds. An interval also covers the choice of users.")
    for data in dict.fromkeys(case.data for case in cases if case.data in CREDITS):
        print(f"{data}: {CREDITS[data]}")
    if options.plot:
        plot(results, options.plot)


if __name__ == "__main__":
    main()
