"""Measure the default policy's speed and memory, and print a Markdown table.

Times are CPU times of one thread. Methods take turns within one run, and figures are medians.
Resident memory is read from /proc, which needs Linux.
"""

import os

os.environ.update(OPENBLAS_NUM_THREADS="1", OMP_NUM_THREADS="1", MKL_NUM_THREADS="1")

import argparse
import ctypes
import gc
import multiprocessing
import resource
import statistics
import subprocess
import sys
import tempfile
import time
import tracemalloc
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from harness import Load, Task, cpu_seconds, play, play_baseline, print_header, print_row, race

from streamrep import Agent

FIRST_DECISION = (
    "import streamrep; streamrep.Agent(dim=20, seed=0).choose([[1.0] * 20, [0.5] * 20], task='ana')"
)


class Row(NamedTuple):
    measure: str
    value: float
    unit: str
    detail: str = ""
    limit: float | None = None
    aim: float | None = None
    at_least: bool = False

    def cells(self) -> list[str]:
        def bound(value: float | None) -> str:
            if value is None:
                return ""
            met = self.value >= value if self.at_least else self.value <= value
            return f"{'≥' if self.at_least else '≤'} {value:g}: {'met' if met else 'missed'}"

        return [
            self.measure,
            f"{self.value:.3g} {self.unit}",
            self.detail,
            bound(self.limit),
            bound(self.aim),
        ]


@cache
def trained(dim: int, candidates: int) -> tuple[Load, Agent]:
    load = Load(dim, candidates, rank=3 if dim <= 20 else 16)
    return load, load.trained()


def rank_in_use(agent: Agent) -> int:
    """The directions that a step pays for. The reported rank leaves out the doubtful ones."""
    return agent._ledger.learner.model.current.estimate.prior.factor.shape[1]


def step(dim: int, candidates: int, limit: float | None, aim: float | None) -> Iterator[Row]:
    load, agent = trained(dim, candidates)
    ours, theirs = (200, 200) if dim <= 20 else (100, 2_000 // dim)
    seconds = race(
        {"agent": partial(play, agent), "baseline": lambda tasks: play_baseline(dim, tasks[:theirs])},
        lambda: load.tasks(ours),
    )
    cost, baseline = 1e6 * seconds["agent"] / ours / 30, 1e6 * seconds["baseline"] / theirs / 30
    detail = f"{cost:,.1f} µs against {baseline:,.1f} µs, at rank {rank_in_use(agent)}"
    yield Row(f"Step, d={dim:,}, K={candidates:,}", cost / baseline, "× baseline", detail, limit, aim)


def open_tasks(count: int = 5_000) -> Iterator[Row]:
    """Both agents play the same tasks: one a task at a time, and the other all of them in turn. All end."""
    load = Load()
    agents = [Load().trained() for _ in range(2)]

    def together(tasks: list[Task]) -> None:
        interleaved(agents[1], tasks)
        for task in tasks:
            agents[1].end_task(task.name)

    seconds = race(
        {"one": partial(play, agents[0]), "many": together},
        lambda: load.tasks(count),
        repeats=5,
    )
    one, many = (1e6 * seconds[name] / count / 30 for name in ("one", "many"))
    detail = f"{many:.1f} µs against {one:.1f} µs"
    yield Row(f"Step with {count:,} tasks open", many / one, "× the step with one", detail, 1.5, 1.1)


def interleaved(agent: Agent, tasks: list[Task]) -> None:
    for turn in range(len(tasks[0].rounds)):
        for name, values, rounds in tasks:
            candidates, start, noise = rounds[turn]
            decision = agent.choose(candidates, task=name)
            agent.observe(decision.id, values[start + decision.index] + noise)


def batch(size: int = 256, rounds: int = 30) -> Iterator[Row]:
    """Both agents pay for looking up rewards, each in its natural way."""
    for label, shape in (("one candidate set", (100, 20)), ("a set each", (size, 100, 20))):
        load = Load()
        agents = [Load().trained(max_tasks=size) for _ in range(2)]
        sets = load.rng.standard_normal((3, *shape)) / np.sqrt(20)

        def prepare(load: Load = load, sets: np.ndarray = sets) -> list[tuple]:
            load.made += size
            names, thetas = list(range(load.made, load.made + size)), load.thetas(size)
            values = [(rows @ thetas[:, :, None])[..., 0] for rows in sets]
            noises = load.rng.normal(0, 0.3, (rounds, size, 1))
            return [(names, sets[turn % 3], values[turn % 3] + noises[turn]) for turn in range(rounds)]

        seconds = race({"single": partial(singly, agents[0]), "many": partial(batched, agents[1])}, prepare)
        single, many = (1e6 * seconds[name] / size / rounds for name in ("single", "many"))
        detail = f"{many:.1f} µs a step against {single:.1f} µs"
        yield Row(f"Batches of {size}, {label}", single / many, "× the rate", detail, 1, at_least=True)


def singly(agent: Agent, turns: list[tuple]) -> None:
    for names, sets, rewards in turns:
        each = sets if sets.ndim == 3 else [sets] * len(names)
        for place, (name, candidates) in enumerate(zip(names, each, strict=True)):
            decision = agent.choose(candidates, task=name)
            agent.observe(decision.id, rewards.item(place, decision.index))


def batched(agent: Agent, turns: list[tuple]) -> None:
    for names, sets, rewards in turns:
        decisions = agent.choose_many(sets, names)
        earned = rewards[np.arange(len(names)), [decision.index for decision in decisions]]
        agent.observe_many([decision.id for decision in decisions], earned)


def tail(blocks: int = 334) -> Iterator[Row]:
    """A million steps, with a new representation every 50 blocks, and no task ever ended."""
    load, clock = Load(), time.thread_time
    for _ in range(2):  # compile every path, those of a switch too
        warm = load.trained()
        load.switch()
        play(warm, load.tasks(300), end=False)
    agent, seconds, calls = Agent(20, seed=0), np.empty(blocks * 6_000), 0
    for block in range(blocks):
        if block % 50 == 0:
            load.switch()
        for name, values, rounds in load.tasks(100):
            for candidates, start, noise in rounds:
                before = clock()
                decision = agent.choose(candidates, task=name)
                between = clock()
                agent.observe(decision.id, values[start + decision.index] + noise)
                seconds[calls + 1], seconds[calls] = clock() - between, between - before
                calls += 2
    detail = f"{agent.stats.tasks:,} tasks open; includes Python's garbage collection"
    yield Row("Calls in a million steps, 99.9th percentile", 1e3 * np.quantile(seconds, 0.999), "ms", "", 2)
    yield Row("Calls in a million steps, slowest", 1e3 * seconds.max(), "ms", detail, 50, 5)


def traced() -> int:
    gc.collect()
    return tracemalloc.get_traced_memory()[0]


def resident(dim: int, count: int) -> float:
    """The bytes that a process grows by for each task, when that many are played and never ended."""
    load, agent = trained(dim, 100)
    tasks, pages = load.tasks(count), lambda: int(Path("/proc/self/statm").read_text().split()[1])
    ctypes.CDLL(None).malloc_trim(0)  # or the tasks would fill what training has freed
    before = pages()
    play(agent, tasks, end=False)
    return (pages() - before) * resource.getpagesize() / count


def memory(dim: int, count: int, limit: float, aim: float) -> Iterator[Row]:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh:
        size = fresh.submit(resident, dim, count).result()
    detail = f"{count:,} tasks open, caches included"
    yield Row(f"Resident memory for a task with 30 rewards, d={dim:,}", size / 1e3, "kB", detail, limit, aim)


def long_stream() -> Iterator[Row]:
    """Tasks are never ended and some decisions never rewarded, so that both caps are reached."""
    load, _ = trained(20, 100)

    def serve(agent: Agent) -> float:
        for _ in range(500):
            agent.choose(load.windows[0], task="silent")
        return cpu_seconds(play, agent, load.tasks(1_000), False)

    capped = partial(Agent, 20, seed=0, max_tasks=250, max_pending=250)
    agent = capped()
    pairs = [(serve(agent), serve(capped())) for _ in range(10)]
    whole, tenth = sum(pair[0] for pair in pairs), statistics.fmean(pair[1] for pair in pairs)
    yield Row("Ten times the stream, time", whole / tenth, "×", "300,000 steps against 30,000", 11)
    tracemalloc.start()
    agent = capped()
    sizes = [traced() for _ in range(10) if serve(agent)]
    tracemalloc.stop()
    detail = f"{sizes[-1] / 1e3:,.0f} kB against {sizes[0] / 1e3:,.0f} kB, with both caps at 250"
    yield Row("Ten times the stream, memory", sizes[-1] / sizes[0], "×", detail, 1.1)


def catalogue() -> Iterator[Row]:
    load, agent = trained(64, 100)
    items, theta = load.rng.standard_normal((100_000, 64)) / np.sqrt(20), load.thetas(1)[0]
    calls = {
        "bare": lambda: items @ theta,
        "best": lambda: agent.choose(items, task="ana"),
        "top 10": lambda: agent.choose_slate(items, 10, task="ana"),
    }
    seconds = race(
        {name: lambda turns, call=call: [call() for _ in turns] for name, call in calls.items()},
        lambda: range(20),
    )
    for name in ("best", "top 10"):
        detail = f"{50 * seconds[name]:.1f} ms against {50 * seconds['bare']:.1f} ms"
        ratio = seconds[name] / seconds["bare"]
        yield Row(f"The {name} of 100,000 items, d=64", ratio, "× a matrix-vector product", detail, 2)


def child_seconds(*arguments: str, **variables: str) -> float:
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    subprocess.run([sys.executable, *arguments], check=True, capture_output=True, env=os.environ | variables)
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before


def start_up() -> Iterator[Row]:
    seconds = statistics.median(child_seconds("-m", "streamrep", "--help") for _ in range(5))
    yield Row("`streamrep --help`", seconds, "s", "", 0.4)
    with tempfile.TemporaryDirectory() as empty:
        first, *later = (child_seconds("-c", FIRST_DECISION, NUMBA_CACHE_DIR=empty) for _ in range(4))
    yield Row(
        "First decision, once compiled", statistics.median(later), "s", "a new process, with imports", 2
    )
    yield Row("First decision, the first time", first, "s", "an empty numba cache", 20)


MEASURES: dict[str, Callable[[], Iterator[Row]]] = {
    "step": partial(step, 20, 100, 0.75, 0.35),
    "step-k10": partial(step, 20, 10, 0.6, 0.3),
    "step-k1000": partial(step, 20, 1_000, 0.4, 0.15),
    "step-d384": partial(step, 384, 100, 0.25, 0.1),
    "step-d1024": partial(step, 1_024, 100, None, None),
    "open-tasks": open_tasks,
    "catalogue": catalogue,
    "batch": batch,
    "tail": tail,
    "memory": partial(memory, 20, 10_000, 6, 2),
    "memory-d384": partial(memory, 384, 3_000, 64, 8),
    "long-stream": long_stream,
    "start-up": start_up,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measures", nargs="*", help=f"by default all of: {', '.join(MEASURES)}")
    names = parser.parse_args().measures or list(MEASURES)
    if unknown := set(names) - set(MEASURES):
        parser.error(f"there is no measure {min(unknown)!r}; choose from {', '.join(MEASURES)}")
    print_header("Measure", "Result", "Detail", "Target", "Goal")
    for name in names:
        for row in MEASURES[name]():
            print_row(row.cells())


if __name__ == "__main__":
    main()
