"""Compare streamrep with other bandit libraries, and print a Markdown table. Needs the `bench` extra."""

import os

os.environ.update(OPENBLAS_NUM_THREADS="1", OMP_NUM_THREADS="1", MKL_NUM_THREADS="1")

import argparse
import ctypes
import gc
import multiprocessing
import statistics
from collections.abc import Callable
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from harness import Load, Task, note, print_header, print_row, race
from peer_libraries import Baseline, BayesianBandits, Gittins, Mabwiser, River, Streamrep, VowpalWabbit

from streamrep.adapters.synthetic import SCENARIOS

TUNING_SEED = 100  # figures are reported from seeds 0 to 4
JOKES_SHOWN = 20
CROSSED = "-q ua --noconstant --ignore_linear u --ignore_linear a"  # one linear model for each user


class Tuning(NamedTuple):
    """The best settings found on the tuning seed, and the values that `--tune` tries."""

    best: dict[str, Any]
    grid: dict[str, list[Any]]


class Entry(NamedTuple):
    """A model for each user has the same regret on every task, so fewer `tasks` estimate the same figure."""

    label: str
    make: Callable[..., Any]
    linear: Tuning
    jester: Tuning
    tasks: int = 100
    seeds: int = 5
    tuning_tasks: int = 50


def tuned(**settings: tuple[Any, list[Any]]) -> Tuning:
    return Tuning(*({name: pair[part] for name, pair in settings.items()} for part in (0, 1)))


ENTRIES = {
    "streamrep": Entry("streamrep, default settings", Streamrep, tuned(), tuned(), tasks=2_000),
    "numpy": Entry(
        "NumPy LinUCB",
        Baseline,
        tuned(alpha=(0.3, [0.0, 0.1, 0.3, 1.0])),
        tuned(alpha=(5.0, [2.0, 5.0, 10.0, 20.0])),
    ),
    "bayesianbandits": Entry(
        "bayesianbandits",
        BayesianBandits,
        tuned(prior_precision=(1e3, [25.0, 1e3, 1e4]), noise_precision=(1e3, [11.0, 1e3, 1e4])),
        tuned(prior_precision=(0.1, [0.01, 0.1, 1.0]), noise_precision=(0.16, [0.04, 0.16])),
    ),
    "gittins": Entry(
        "gittins",
        Gittins,
        tuned(bits=(8, [6, 8, 10]), epsilon=(0.0, [0.0, 0.05])),
        tuned(bits=(12, [12, 14]), epsilon=(0.05, [0.02, 0.05, 0.15])),
    ),
    "mabwiser": Entry(
        "MABWiser LinUCB",
        Mabwiser,
        tuned(alpha=(0.1, [0.0, 0.1, 0.3]), penalty=(2.0, [0.5, 1.0, 2.0])),
        tuned(alpha=(5.0, [2.0, 5.0, 10.0, 20.0]), penalty=(1.0, [1.0])),
    ),
    "river": Entry(
        "river, optimistic",
        River,
        tuned(prior_precision=(2.0, [0.5, 2.0]), optimism=(0.3, [0.3])),
        tuned(prior_precision=(1.0, [1.0]), optimism=(5.0, [5.0, 10.0])),
    ),
    "river-greedy": Entry(
        "river, greedy",
        River,
        tuned(prior_precision=(2.0, [0.5, 2.0]), optimism=(0.0, [0.0])),
        tuned(prior_precision=(1.0, [1.0]), optimism=(0.0, [0.0])),
    ),
    "vw": Entry(
        "Vowpal Wabbit SquareCB",
        VowpalWabbit,
        tuned(model=(CROSSED, [CROSSED]), rate=(0.2, [0.03, 0.1, 0.2, 0.3]), gamma=(1e6, [1e2, 1e4, 1e6])),
        tuned(model=("", [""]), rate=(0.15, [0.05, 0.15, 0.5]), gamma=(3, [1, 3, 8, 30])),
    ),
    "vw-lrq": Entry(
        "Vowpal Wabbit SquareCB `--lrq`",
        VowpalWabbit,
        tuned(
            model=("--lrq ua8", ["--lrq ua4", "--lrq ua8"]),
            rate=(0.08, [0.04, 0.08, 0.15, 0.3]),
            gamma=(1e6, [1e3, 1e6]),
        ),
        tuned(model=("--lrq ua3", ["--lrq ua3"]), rate=(0.05, [0.05, 0.15, 1.5]), gamma=(4, [1, 4, 30])),
        tasks=2_000,
        seeds=2,
        tuning_tasks=400,
    ),
}


def play(method: Any, tasks: list[Task], end: bool = True) -> None:
    for name, values, rounds in tasks:
        for candidates, start, noise in rounds:
            method.learn(values[start + method.choose(name, candidates)] + noise)
        if end:
            method.end(name)


def step_costs(entries: dict[str, Entry]) -> dict[str, str]:
    """Microseconds at d=20 and K=100, each new user's set-up included."""
    load, entries = Load(), {"numpy": ENTRIES["numpy"]} | entries
    methods = {name: entry.make(20, 0, **entry.linear.best) for name, entry in entries.items()}
    counts = {name: 200 if name in ("numpy", "streamrep") else 8 for name in entries}

    def turn(name: str, tasks: list[Task]) -> None:
        play(methods[name], tasks[: counts[name]])

    seconds = race({name: partial(turn, name) for name in entries}, lambda: load.tasks(200))
    costs = {name: 1e6 * seconds[name] / counts[name] / 30 for name in entries}
    return {name: f"{cost:,.1f} ({cost / costs['numpy']:.2f}×)" for name, cost in costs.items()}


def allocated() -> int:
    """The bytes that glibc's malloc has handed out, whether to Python, C++ or Rust."""
    gc.collect()
    report = ctypes.CDLL(None).mallinfo2
    report.restype = type("Report", (ctypes.Structure,), {"_fields_": [("counts", ctypes.c_size_t * 10)]})
    counts = report().counts
    return counts[4] + counts[7]  # hblkhd and uordblks


def bytes_per_user(name: str) -> float:
    entry, load = ENTRIES[name], Load(candidates=10)
    settings = dict(entry.linear.best)
    if entry.make is VowpalWabbit:  # its usual table has a fixed size, which hides what a user takes
        settings["model"] += " --sparse_weights"
    method = entry.make(20, 0, **settings)
    play(method, load.tasks(200), end=False)
    before = allocated()
    play(method, load.tasks(300), end=False)
    return (allocated() - before) / 300


def memory(name: str) -> str:
    os.environ["PYTHONMALLOC"] = "malloc"  # for the new process
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        return f"{pool.apply(bytes_per_user, [name]) / 1e3:.1f}"


def regret(entry: Entry, settings: dict[str, Any], seed: int, tasks: int) -> float:
    method, total = entry.make(20, seed, **settings), 0.0
    for visit in SCENARIOS["cold-start"].but(tasks=tasks).stream(seed):
        for candidates, noise in zip(visit.candidates, visit.noise.tolist(), strict=True):
            values = candidates @ visit.theta
            value = float(values[method.choose(visit.number, candidates)])
            method.learn(value + noise)
            total += values.max() - value
        method.end(visit.number)
    return total / tasks


def cold_start(name: str) -> str:
    entry = ENTRIES[name]
    runs = [regret(entry, entry.linear.best, seed, entry.tasks) for seed in range(entry.seeds)]
    error = statistics.stdev(runs) / len(runs) ** 0.5
    return f"{statistics.fmean(runs):.2f} ± {error:.2f} ({entry.seeds} × {entry.tasks:,} users)"


def read_jester(path: Path) -> np.ndarray:
    """Users by jokes, with users in the file's order."""
    import pandas as pd

    table = pd.read_csv(path)
    return table.pivot(index="user", columns="item", values="rating").loc[table["user"].unique()].to_numpy()


def rating(entry: Entry, settings: dict[str, Any], seed: int, ratings: np.ndarray) -> float:
    method = entry.make(ratings.shape[1], seed, **settings)
    return float(np.mean([method.visit(user, row, JOKES_SHOWN) for user, row in enumerate(ratings)]))


def tune(name: str, measures: list[str], ratings: np.ndarray | None) -> None:
    """Print the score of every setting. Jester is tuned on 1,500 users in another order."""
    entry, trials = ENTRIES[name], []
    if "regret" in measures:
        trials.append(("regret", entry.linear, partial(regret, tasks=entry.tuning_tasks)))
    if "jester" in measures:
        sample = np.random.default_rng(TUNING_SEED).permutation(ratings)[:1_500]
        trials.append(("jester", entry.jester, partial(rating, ratings=sample)))
    for measure, (_, grid), score in trials:
        for values in product(*grid.values()) if grid else []:
            settings = dict(zip(grid, values, strict=True))
            print_row([name, measure, settings, f"{score(entry, settings, TUNING_SEED):.3f}"])


COLUMNS = {
    "step": "Step, µs (× NumPy)",
    "memory": "kB a user",
    "regret": "Cold-start regret",
    "jester": "Jester rating",
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--method", action="append", choices=ENTRIES, help="repeatable; by default all")
    parser.add_argument("--measure", action="append", choices=COLUMNS, help="repeatable; by default all")
    parser.add_argument("--jester", type=Path, metavar="FILE", help="complete ratings as user,item,rating")
    parser.add_argument("--tune", action="store_true", help="score each peer's grid of settings instead")
    options = parser.parse_args()
    entries = {name: ENTRIES[name] for name in options.method or ENTRIES}
    measures = options.measure or [name for name in COLUMNS if name != "jester" or options.jester]
    if ("jester" in measures or options.jester) and not (options.jester and options.jester.is_file()):
        parser.error("the Jester rating needs --jester with the path of a ratings file")
    ratings = read_jester(options.jester) if options.jester else None
    if options.tune:
        print_header("Method", "Measure", "Settings", "Score")
        for name in entries:
            tune(name, measures, ratings)
        return
    costs = {}
    if "step" in measures:
        note("Timing steps")
        costs = step_costs(entries)
    cells = {
        "step": costs.get,
        "memory": memory,
        "regret": cold_start,
        "jester": lambda name: f"{rating(ENTRIES[name], ENTRIES[name].jester.best, 0, ratings):.2f}",
    }
    print_header("Method", *(COLUMNS[measure] for measure in measures))
    for name, entry in entries.items():
        print_row([entry.label, *(cells[measure](name) for measure in measures)])


if __name__ == "__main__":
    main()
