"""Measure sharding on a private local Ray, in a network namespace that has only loopback."""

import os

os.environ.update(OPENBLAS_NUM_THREADS="1", OMP_NUM_THREADS="1", MKL_NUM_THREADS="1")

import argparse
import statistics
import sys
import tempfile
import time
import tracemalloc
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import loopback
import numpy as np
from harness import Load, cpu_seconds, note, print_header, print_row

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


def regret(options: argparse.Namespace) -> None:
    seeds, shards = options.seeds, options.shards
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


def shard_seconds(agent: Any) -> list[float]:
    """The CPU time so far of the lead shard's process, and of all the others."""
    if not isinstance(agent, ShardedAgent):
        return [0.0, 0.0]
    everyone = dict.fromkeys(range(agent._count), (lambda _: time.process_time(),))
    lead, *others = agent._actors.start("__ray_call__", everyone)().values()
    return [lead, sum(others)]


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


def cost(options: argparse.Namespace) -> None:
    """The CPU time of a step in the caller and in the shards, merges included."""
    print_header("Set-up", "Batch", "Caller, µs", "Lead shard, µs", "Other shards together, µs")
    with (
        tempfile.TemporaryDirectory() as folder,
        Journal(Path(folder, "one"), Agent(20, 0), keep_log=False) as journal,
        ShardedAgent(Path(folder, "many"), 20, 0, shards=options.shards) as sharded,
    ):
        setups = [("`Agent`", Agent(20, 0), [1_024]), ("`Journal`, `keep_log=False`", journal, [1_024])]
        for name, agent, sizes in [
            *setups,
            (f"{options.shards} shards", sharded, [1, 16, 256, 1_024]),
        ]:
            load = Load()
            serve(agent, load, 256, 90)
            for size in sizes:
                calls = 30 if size > 256 else 90 if size > 16 else 300
                before = np.array([time.process_time(), *shard_seconds(agent)])
                serve(agent, load, size, calls)
                spent = ([time.process_time(), *shard_seconds(agent)] - before) / (size * calls)
                print_row([name, f"{size:,}", *(f"{1e6 * part:,.0f}" if part else "" for part in spent)])


def footprint(_: argparse.Namespace, users: int = 10_000) -> None:
    """What a shard's users cost to hold, to checkpoint and to load, with 30 rewards each."""
    agent = Agent(20, 0)
    serve(agent, Load(), 500, 30 * users // 500)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "state")
        seconds = cpu_seconds(agent.save, path), cpu_seconds(Agent.load, path)
        tracemalloc.start()
        loaded = Agent.load(path)
        held = tracemalloc.get_traced_memory()[0]
        loaded.save(path)
        sizes = held, tracemalloc.get_traced_memory()[1], path.stat().st_size
        tracemalloc.stop()
    print_header("Memory, kB a user", "At its peak, kB", "Checkpoint, kB", "Writing it, µs", "Reading it, µs")
    print_row([*(f"{n / users / 1e3:.1f}" for n in sizes), *(f"{1e6 * s / users:.0f}" for s in seconds)])


def main() -> None:
    measures = {"regret": regret, "cost": cost, "footprint": footprint}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--measure", action="append", choices=measures, help="repeatable; by default all")
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--shards", type=int, default=4)
    options = parser.parse_args()
    if loopback.interfaces() != ["lo"]:
        loopback.run_inside(sys.argv)
    for name in options.measure or measures:
        measures[name](options)
        print()


if __name__ == "__main__":
    main()
