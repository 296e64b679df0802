"""The next choice, on real logs in time order, beside the simple lists that a site could run instead.

Everything goes through the public Recommender with its default model. stream_protocols.py states each
protocol. FOLDER holds a folder for each data set, as stream_data.py reads them.
"""

import os

os.environ.update(OPENBLAS_NUM_THREADS="1", OMP_NUM_THREADS="1", MKL_NUM_THREADS="1")

import argparse
import logging
from collections import defaultdict
from pathlib import Path

import numpy as np
import stream_protocols as protocols
from harness import print_header, print_row
from stream_data import CREDITS, log
from summaries import ratio_interval, with_error

from streamrep.evaluation.plots import COLOURS, check_figure_path, new_figure, save_figure

#: Each case's log, and whether repeats count.
LOGS = {
    "globo": ("globo", False),
    "movietweetings": ("movietweetings", False),
    "online-retail": ("online-retail", False),
    "online-retail-repeats": ("online-retail", True),
    "groceries": ("groceries", True),
}
CASES = [*LOGS, "basket", "beauty", "diginetica"]
OURS = "streamrep"
Runs = dict[str, list[np.ndarray]]


def run(case: str, options: argparse.Namespace) -> Runs:
    """Each method's figures for each seed. Of a peer's settings, the best one is kept."""
    runs: Runs = defaultdict(list)
    first, folder, validation = 100 * options.validation, options.folder, options.validation
    for seed in range(first, first + options.seeds):
        settings = {"seed": seed, "without": options.without}
        if case == "beauty":
            runs[OURS].append(protocols.beauty(folder, validation, **settings))
            continue
        if case == "diginetica":
            runs[OURS].append(protocols.diginetica(folder, validation, **settings))
            continue
        name, repeats = LOGS.get(case, ("online-retail", True))
        events = log(folder, name, seed, validation)
        protocol = protocols.Baskets(events, seed) if case == "basket" else protocols.Replay(events, repeats)
        runs[OURS].append(protocol.ours(**settings))
        for peer, figures in {} if options.alone else protocol.peers().items():
            runs[peer].append(figures)
    ranked = sorted(runs, key=lambda name: np.mean(np.concatenate(runs[name])))
    best = {name.split(", ")[0]: name for name in ranked}
    return {
        short: runs[name] for short, name in sorted(best.items(), key=lambda pair: -ranked.index(pair[1]))
    }


def cells(case: str, runs: Runs) -> list[str]:
    ours, peers = runs[OURS], {name: seeds for name, seeds in runs.items() if name != OURS}
    figure = with_error([figures.mean() for figures in ours], 4)
    if case == "diginetica":
        figure = f"hit rate {with_error([np.mean(ranks > 0) for ranks in ours], 4)}, MRR {figure}"
    if not peers:
        return [case, figure, "", ""]
    ratio = "{:.2f} ({:.2f} to {:.2f})".format(*ratio_interval(ours, next(iter(peers.values()))))
    others = "; ".join(f"{name} {np.concatenate(seeds).mean():.3f}" for name, seeds in peers.items())
    return [case, figure, others, ratio]


def plot(results: dict[str, Runs], path: Path) -> None:
    figure, axes = new_figure(len(results), 1, (7.5, 1.45 * len(results) + 0.4))
    for ax, (case, runs) in zip(axes, results.items(), strict=True):
        runs = {name: seeds for name, seeds in runs.items() if LOGS[case][1] or name != "own most frequent"}
        means = [np.concatenate(seeds).mean() for seeds in runs.values()]
        errors = [1.96 * seeds[0].std() / np.sqrt(len(seeds[0])) for seeds in runs.values()]
        colours = [COLOURS[0] if name == OURS else COLOURS[-1] for name in runs]
        bars = ax.barh(list(runs), means, xerr=errors, color=colours)
        ax.bar_label(bars, fmt="%.3f", padding=3, fontsize=8)
        ax.set(xlim=(0, 1.25 * max(means)), xticks=[])
        ax.invert_yaxis()
        ax.grid(visible=False)
        ax.set_title(
            case.removesuffix("-repeats") + ", with repeats" * LOGS[case][1], loc="left", fontsize=11
        )
    axes[-1].set_xlabel("nDCG@10 of the next choice, with 95% intervals over users")
    save_figure(figure, path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, metavar="FOLDER")
    parser.add_argument("--cases", nargs="+", choices=CASES, default=CASES)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--validation", action="store_true", help="an earlier stretch, for choosing settings")
    parser.add_argument(
        "--without", nargs="+", default=[], metavar="PART", help="signals or parts to switch off"
    )
    parser.add_argument("--alone", action="store_true", help="run no peers")
    parser.add_argument("--plot", type=Path, metavar="FILE")
    options = parser.parse_args()
    if options.plot:
        check_figure_path(options.plot)
    logging.getLogger("streamrep").setLevel(logging.ERROR)
    print_header("Case", OURS, "Peers", "Times the best peer (95% interval)")
    results = {}
    for case in options.cases:
        results[case] = run(case, options)
        print_row(cells(case, results[case]))
    print("\n± is the standard error over seeds. An interval also covers the choice of users.")
    for data in dict.fromkeys(LOGS.get(case, [case])[0] for case in options.cases):
        print(f"{data}: {CREDITS.get(data, CREDITS['online-retail'])}")
    if options.plot:
        plot({case: runs for case, runs in results.items() if case in LOGS}, options.plot)


if __name__ == "__main__":
    main()
