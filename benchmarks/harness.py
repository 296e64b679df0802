"""What the benchmarks share: a replayable load, the NumPy baseline, interleaved timing and tables."""

import math
import statistics
import sys
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from streamrep import Agent
from streamrep.adapters.synthetic import random_basis


class Task(NamedTuple):
    """In a round (candidates, start, noise), candidate i earns `values[start + i] + noise`."""

    name: int
    values: list[float]
    rounds: list[tuple[np.ndarray, int, float]]


class Load:
    """Cold-start tasks made ahead of time, so that a timed loop does little but call the method.

    Each round's candidates are a window into one catalogue. They differ from round to round, and stay in the
    processor's cache, as features just fetched for a request would.
    """

    def __init__(
        self, dim: int = 20, candidates: int = 100, rank: int = 3, seed: int = 0, items: int = 1_000
    ) -> None:
        self.dim, self.candidates, self.rank = dim, candidates, rank
        self.rng = np.random.default_rng(seed)
        self.catalogue = self.rng.standard_normal((candidates + items, dim)) / math.sqrt(20)
        self.windows = [self.catalogue[start : start + candidates] for start in range(items)]
        self.made = 0
        self.switch()

    def switch(self) -> None:
        self.basis = random_basis(self.rng, self.dim, self.rank)

    def thetas(self, count: int) -> np.ndarray:
        w = self.rng.standard_normal((count, self.rank))
        return 0.9 * (w / np.linalg.norm(w, axis=1, keepdims=True)) @ self.basis.T

    def tasks(self, count: int, rounds: int = 30) -> list[Task]:
        tasks = []
        for values in (self.thetas(count) @ self.catalogue.T).tolist():
            starts = self.rng.integers(len(self.windows), size=rounds).tolist()
            noises = self.rng.normal(0, 0.3, rounds).tolist()
            turns = [(self.windows[start], start, noise) for start, noise in zip(starts, noises, strict=True)]
            tasks.append(Task(self.made, values, turns))
            self.made += 1
        return tasks

    def trained(self, **options: Any) -> Agent:
        """An agent that has learned the representation. Wide features need more items and longer tasks."""
        agent = Agent(self.dim, seed=0, **options)
        load, tasks, rounds = self, 40, 30
        if self.dim > 20:
            load = Load(self.dim, self.candidates, self.rank, seed=1, items=20_000)
            load.basis = self.basis
            tasks, rounds = 25, min(self.dim, 400)
        for _ in range(10):
            play(agent, load.tasks(tasks, rounds))
        return agent


def play(agent: Agent, tasks: Iterable[Task], end: bool = True) -> None:
    for name, values, rounds in tasks:
        for candidates, start, noise in rounds:
            decision = agent.choose(candidates, task=name)
            agent.observe(decision.id, values[start + decision.index] + noise)
        if end:
            agent.end_task(name)


class NumpyLinUCB:
    """The baseline: one user's LinUCB."""

    def __init__(self, dim: int, alpha: float = 0.3) -> None:
        self.p, self.mean, self.alpha = np.eye(dim), np.zeros(dim), alpha

    def scores(self, candidates: np.ndarray) -> np.ndarray:
        width = np.sqrt(np.einsum("kd,kd->k", candidates @ self.p, candidates))
        return candidates @ self.mean + self.alpha * width

    def learn(self, x: np.ndarray, reward: float) -> None:
        px = self.p @ x
        gain = px / (1 + x @ px)
        self.mean += gain * (reward - x @ self.mean)
        self.p -= gain[:, None] * px


def play_baseline(dim: int, tasks: Iterable[Task]) -> None:
    for _, values, rounds in tasks:
        model = NumpyLinUCB(dim)
        for candidates, start, noise in rounds:
            index = model.scores(candidates).argmax()
            model.learn(candidates[index], values[start + index] + noise)


def cpu_seconds(work: Callable[..., object], *arguments: object) -> float:
    start = time.process_time()
    work(*arguments)
    return time.process_time() - start


def race(
    methods: Mapping[str, Callable[[Any], object]], prepare: Callable[[], Any], repeats: int = 9
) -> dict[str, float]:
    """Each method's median CPU seconds. They take turns on each prepared input; the first is a warm-up."""
    times: dict[str, list[float]] = {name: [] for name in methods}
    for _ in range(repeats + 1):
        given = prepare()
        for name, work in methods.items():
            times[name].append(cpu_seconds(work, given))
    return {name: statistics.median(seconds[1:]) for name, seconds in times.items()}


def print_header(*columns: str) -> None:
    print_row(columns)
    print("|---" * len(columns) + "|")


def print_row(cells: Sequence[object]) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def note(message: str) -> None:
    print(message, file=sys.stderr, flush=True)
