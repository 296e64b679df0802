"""Measure sharding on a private local Ray, in a network namespace that has only loopback."""

import os

os.environ.update(OPENBLAS_NUM_THREADS="1", OMP_NUM_THREADS="1", MKL_NUM_THREADS="1")

import argparse
import statistics
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import loopback
import numpy as np
from harness import Load, note, print_header, print_row

from streamrep import Agent
from streamrep.adapters.journal import Journal
from streamrep.adapters.ray import ShardedAgent
from streamrep.adapters.synthetic import SCENARIOS
from streamrep.evaluation.loop import Visit


def batches(stream: Iterable[Visit], window: int = 200) -> Iterator[list[Visit]]:
    """Cut each window of requests into batches that hold no user twice, keeping each user's order."""
    visits = iter(stream)
    while chunk := list(islice(visits, window)):
        turns: Counter[int] = Counter()
        grouped: dict[int, list[Visit]] = {}
        for visit in chunk:
            turns[visit.number] += 1
            grouped.setdefault(turns[visit.number], []).append(visit)
        yield from grouped.values()


def regret_per_task(agent: Any, seed: int) -> float:
    shape, total = SCENARIOS["cold-start-interleaved"], 0.0
    for batch in batches(shape.stream(seed)):
        sets = np.concatenate([visit.candidates for visit in batch])
        values = np.einsum("nkd,nd->nk", sets, [visit.theta for visit in batch])
        decisions = agent.choose_many(sets, [visit.name for visit in batch])
        earned = values[np.arange(len(batch)), [decision.index for decision in decisions]]
        agent.observe_many([d.id for d in decisions], earned + [visit.noise[0] for visit in batch])
        total += float(np.sum(values.max(axis=1) - earned))
    return total / shape.tasks


def regret(seeds: int, shards: int) -> None:
    runs: dict[str, list[float]] = {"One agent": [], f"{shards} shards": []}
    alone, together = runs.values()
    for seed in range(seeds):
        alone.append(regret_per_task(Agent(20, seed), seed))
        with tempfile.TemporaryDirectory() as folder, ShardedAgent(folder, 20, seed, shards=shards) as agent:
            together.append(regret_per_task(agent, seed))
        note(f"seed {seed}: {alone[-1]:.3f} alone, {together[-1]:.3f} sharded")
    print_header("Interleaved cold-start", "Regret per task", "Ratio")
    for name, regrets in runs.items():
        error = f" ± {statistics.stdev(regrets) / seeds**0.5:.2f}" if seeds > 1 else ""
        print_row([name, f"{statistics.fmean(regrets):.2f}{error}", f"{sum(regrets) / sum(alone):.3f}"])


def shard_seconds(agent: Any) -> float:
    """The CPU time of all the actors' processes so far."""
    if not isinstance(agent, ShardedAgent):
        return 0.0
    return sum(
        agent._actors.call(
            "__ray_call__", dict.fromkeys(range(agent._count), (lambda _: time.process_time(),))
        ).values()
    )


def serve(agent: Any, load: Load, size: int, calls: int) -> None:
    """Batches of `size` users who stay for 30 rounds, with one set of candidates for each batch."""
    for call in range(calls):
        if call % 30 == 0:
            load.made += size
            names, thetas = list(range(load.made, load.made + size)), load.thetas(size)
        candidates = load.windows[load.rng.integers(len(load.windows))]
        decisions = agent.choose_many(candidates, names)
        values = np.einsum("nd,nd->n", candidates[[decision.index for decision in decisions]], thetas)
        agent.observe_many([decision.id for decision in decisions], values + load.rng.normal(0, 0.3, size))


def cost(seeds: int, shards: int) -> None:
    """The CPU time of a step in the caller and in the shards, merges included, and the disk that it takes."""
    print_header(
        "Set-up", "K", "Batch", "Caller, µs a step", "Shards, µs a step", "Log, kB a step", "Steps a second"
    )
    for count in (10, 100):
        with (
            tempfile.TemporaryDirectory() as folder,
            Journal(Path(folder, "one"), Agent(20, 0)) as journal,
            ShardedAgent(Path(folder, "many"), 20, 0, shards=shards) as sharded,
        ):
            setups = [("`Agent`", Agent(20, 0), [256]), ("`Journal`", journal, [256])]
            for name, agent, sizes in [*setups, (f"{shards} shards", sharded, [1, 16, 256, 1_024])]:
                load = Load(candidates=count)
                serve(agent, load, 128, 30)
                for size in sizes:
                    calls = 30 if size > 16 else 240

                    def meters(agent: Any = agent) -> np.ndarray:
                        logged = sum(path.stat().st_size for path in Path(folder).rglob("*.jsonl"))
                        return np.array([time.process_time(), shard_seconds(agent), logged, time.monotonic()])

                    before = meters()
                    serve(agent, load, size, calls)
                    caller, actors, logged, wall = (meters() - before) / (size * calls)
                    figures = f"{1e6 * caller:,.0f}", f"{1e6 * actors:,.0f}", f"{logged / 1e3:.1f}"
                    print_row([name, count, f"{size:,}", *figures, f"{1 / wall:,.0f}"])


def main() -> None:
    measures = {"regret": regret, "cost": cost}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--measure", action="append", choices=measures, help="repeatable; by default both")
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--shards", type=int, default=4)
    options = parser.parse_args()
    if loopback.interfaces() != ["lo"]:
        loopback.run_inside(sys.argv)
    for name in options.measure or measures:
        measures[name](options.seeds, options.shards)
        print()


if __name__ == "__main__":
    main()
