"""Classification as a bandit: the recommender's use of context, beside tuned Vowpal Wabbit and LinUCB.

The labels are the items. A row's other columns are the context of an anonymous request, and the right label
earns 1. The figure is the mean reward of one pass. The recommender gets the columns as they are, and has
nothing to tune. The peers get standardised numbers and one-hot categories, and the best of their settings
on another order of the same rows.
"""

import os

os.environ.update(OPENBLAS_NUM_THREADS="1", OMP_NUM_THREADS="1", MKL_NUM_THREADS="1")

import argparse
import random
import statistics
import time
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from harness import note, print_header, print_row
from summaries import mean_and_error

from streamrep import Recommender

TUNING_SEED = 1_000


class Problem:
    """A CSV file with a column named label, in the form that each method takes."""

    def __init__(self, path: Path) -> None:
        table = pd.read_csv(path)
        self.truth, labels = (part.tolist() for part in pd.factorize(table.pop("label"), sort=True))
        self.labels, self.contexts = (
            len(labels),
            table.astype(object).where(table.notna(), None).to_dict("records"),
        )
        numbers = table.select_dtypes("number")
        table[numbers.columns] = ((numbers - numbers.mean()) / numbers.std()).fillna(0)
        self.vectors = pd.get_dummies(table).assign(constant=1).to_numpy(float)
        self.lines = [" ".join(f"f{n}:{x[n]:.4f}" for n in np.flatnonzero(x[:-1])) for x in self.vectors]


class Streamrep:
    def __init__(self, problem: Problem, seed: int) -> None:
        self.contexts, self.shop = problem.contexts, Recommender(range(problem.labels), seed=seed)

    def choose(self, row: int) -> int:
        (self.place,) = self.shop.recommend(None, context=self.contexts[row])
        return self.place.item

    def learn(self, reward: float) -> None:
        self.shop.observe(self.place.id, reward)


class LinUCB:
    """A ridge model for each label (Li et al., 2010), in NumPy."""

    def __init__(self, problem: Problem, seed: int, alpha: float) -> None:
        self.vectors, self.alpha, width = problem.vectors, alpha, problem.vectors.shape[1]
        self.p, self.means = np.tile(np.eye(width), (problem.labels, 1, 1)), np.zeros((problem.labels, width))

    def choose(self, row: int) -> int:
        self.x = self.vectors[row]
        self.px = self.p @ self.x
        self.label = int((self.means @ self.x + self.alpha * np.sqrt(self.px @ self.x)).argmax())
        return self.label

    def learn(self, reward: float) -> None:
        px, mean = self.px[self.label], self.means[self.label]
        gain = px / (1 + px @ self.x)
        mean += gain * (reward - mean @ self.x)
        self.p[self.label] -= np.outer(gain, px)


class VowpalWabbit:
    def __init__(self, problem: Problem, seed: int, options: str) -> None:
        from vowpalwabbit import Workspace

        self.model = Workspace(f"--cb_explore_adf --quiet -b 20 --random_seed {seed} {options}")
        self.shared = ["shared |s " + line for line in problem.lines]
        self.actions, self.random = [f"|a {label}" for label in range(problem.labels)], random.Random(seed)

    def choose(self, row: int) -> int:
        self.row, chances = row, self.model.predict([self.shared[row], *self.actions])
        (self.label,) = self.random.choices(range(len(chances)), chances)
        self.chance = chances[self.label]
        return self.label

    def learn(self, reward: float) -> None:
        # These explorers regress on the chosen action alone, so the others need not be parsed again.
        self.model.learn([self.shared[self.row], f"0:{-reward}:{self.chance} {self.actions[self.label]}"])


PEERS = {
    "LinUCB": {f"α={alpha}": partial(LinUCB, alpha=alpha) for alpha in (0.1, 0.3, 1.0)},
    "Vowpal Wabbit": {
        options: partial(VowpalWabbit, options=options)
        for explorer in (
            *(f"--squarecb --gamma_scale {gamma}" for gamma in (3, 10, 30, 1000)),
            "--epsilon 0.02",
        )
        for options in (f"-q sa {explorer} -l {rate}" for rate in (0.1, 0.5, 2))
    },
}


def play(make, problem: Problem, seed: int) -> tuple[float, float]:
    """The mean reward, and the CPU microseconds of a step. Seed 0 keeps the file's order."""
    rows = (
        np.random.default_rng(seed).permutation(len(problem.truth)) if seed else np.arange(len(problem.truth))
    )
    method, earned, start = make(problem, seed), 0.0, time.process_time()
    for row in rows.tolist():
        reward = float(method.choose(row) == problem.truth[row])
        method.learn(reward)
        earned += reward
    return earned / len(rows), 1e6 * (time.process_time() - start) / len(rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "files", nargs="+", type=Path, metavar="FILE", help="such as UCI's Letter and Mushroom"
    )
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--validation", action="store_true", help="other seeds, for choosing settings")
    parser.add_argument("--methods", nargs="+", choices=["streamrep", *PEERS], default=["streamrep", *PEERS])
    options = parser.parse_args()
    first = 100 if options.validation else 0
    print_header("Data", "Method", "Mean reward ± standard error", "µs a step", "Settings")
    for path in options.files:
        problem, data = Problem(path), path.name.split(".")[0]
        makers = {"streamrep": ("defaults", Streamrep)} if "streamrep" in options.methods else {}
        for name in filter(PEERS.__contains__, options.methods):
            tried = {setting: play(make, problem, TUNING_SEED)[0] for setting, make in PEERS[name].items()}
            note(
                f"{data}, {name}: " + "; ".join(f"{setting} {value:.3f}" for setting, value in tried.items())
            )
            best = max(tried, key=tried.get)
            makers[name] = best, PEERS[name][best]
        seeds = range(first, first + options.seeds)
        runs = [{name: play(make, problem, seed) for name, (_, make) in makers.items()} for seed in seeds]
        for name, (setting, _) in makers.items():
            rewards, costs = zip(*(run[name] for run in runs), strict=True)
            mean, error = mean_and_error(rewards)
            figure = f"{mean:.4f}" + ("" if error is None else f" ± {error:.4f}")
            print_row([data, name, figure, f"{statistics.median(costs):.0f}", setting])


if __name__ == "__main__":
    main()
