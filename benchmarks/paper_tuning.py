"""The grid searches behind the tuned settings in docs/research/papers.md. It takes about five minutes.

They use seeds from 100 up, which `streamrep reproduce` does not by default.
"""

import argparse
import statistics
from collections.abc import Callable
from itertools import product
from typing import Any

from streamrep import Agent, policies
from streamrep.adapters.synthetic import SCENARIOS, Scenario, Stream
from streamrep.evaluation.loop import run
from streamrep.experiments.paper_policies import varied
from streamrep.experiments.papers.orlt_experiments import ONE_REPRESENTATION
from streamrep.experiments.papers.policy_comparison import in_step
from streamrep.policies.base import Policy

Grid = dict[str, list[Any]]


def searches() -> list[tuple[str, str, Scenario, int, Grid]]:
    """Each search's figure, policy, scenario, number of seeds and grid."""
    hidden = SCENARIOS["switching"].but(ranks=(2, 4, 2), tasks=3_000)
    told = SCENARIOS["switching"].but(tasks=600, announce=True)
    scales: Grid = {"transfer_scale": [0.03, 0.06, 0.1, 0.13, 0.16]}
    orlt: Grid = {"explore_rounds": [40, 60, 100], "transfer_scale": [0.06]}  # the oracle's best
    detecting: Grid = {"probes": [3, 5, 8], "tolerance": [0.6, 0.8], "learn_tasks": [1, 2, 3, 4]}
    # With one representation, outlier detection is only a cost. A tolerance of 100 turns it off.
    alone: Grid = {"probes": [1, 8], "tolerance": [0.6, 100], "learn_tasks": [1, 2, 3]}
    e2tc: Grid = {"explore_rounds": [5, 10, 20, 30], "transfer_rounds": [2, 4, 6]}
    found = [
        ("orlt-3a", "etc", told, 1, {"explore_rounds": [20, 40, 60, 80]}),
        ("orlt-3a", "subspace-oracle", told, 1, scales),
        ("orlt-3a", "schedule-oracle", told, 1, scales),
        ("orlt-3a", "orlt", hidden, 1, orlt | detecting),
        ("orlt-4", "e2tc", ONE_REPRESENTATION, 1, e2tc),
        ("orlt-4", "orlt", ONE_REPRESENTATION, 1, orlt | alone),
        ("orlt-5", "pege", told, 1, {"greedy_scale": [1, 30, 100, 300, 500, 1_000]}),
        ("baron-1-text", "pege", SCENARIOS["adversarial"].but(tasks=200), 1, {"greedy_scale": [1, 2, 4, 8]}),
    ]
    figures = {"baron-1-text": "adversarial", "baron-1": "adversarial-authors", "baron-2": "benign-authors"}
    for figure, name in figures.items():
        whole = SCENARIOS[name]
        short, stretch = whole.but(tasks=1_500), round((whole.rounds / 500) ** 0.5)
        first, second = (
            [stretch * n for n in grid] for grid in ([60, 100, 150, 200, 300, 500], [30, 42, 54])
        )
        fixed: Grid = {"transfer_rounds": second[1:2]}  # the oracle's best
        boss: Grid = {"p": [0.04, 0.07], "explore_rounds": first[3:4], "radius": [0.4, 0.5, 0.6, 0.75]}
        found += [
            (figure, "etc", short, 1, {"explore_rounds": first}),
            (figure, "rept", short, 1, {"transfer_rounds": second}),
            (figure, "baron", whole, 2, fixed | {"p": [0.02, 0.04, 0.07], "explore_rounds": first[2:5]}),
            (figure, "seqrepl", whole, 3, fixed | {"explore_rounds": first[1:]}),
            (figure, "boss", whole, 1, fixed | boss),
        ]
    return found


def builder(name: str, settings: dict[str, Any]) -> Callable[[Stream], Policy]:
    if name == "rept":
        return lambda stream: policies.RepT(
            horizon=stream.scenario.rounds, basis=stream.bases[-1], **settings
        )
    return varied(name, **settings)


def regret(build: Callable[[Stream], Policy], stream: Stream) -> float:
    policy = build(stream)
    agent = Agent(stream.scenario.dim, stream.seed + 1_000, policy=policy)
    return statistics.fmean(run(agent, in_step(stream, policy)).regret)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("policies", nargs="*", help="search these only, such as orlt or seqrepl")
    wanted = parser.parse_args().policies
    for figure, name, scenario, seeds, grid in searches():
        if wanted and name not in wanted:
            continue
        streams = [scenario.stream(100 + seed) for seed in range(seeds)]
        points = [dict(zip(grid, values, strict=True)) for values in product(*grid.values())]
        means = [statistics.fmean(regret(builder(name, point), s) for s in streams) for point in points]
        print(f"{figure:<14}{name:<17}{min(means):7.1f}  {points[means.index(min(means))]}", flush=True)


if __name__ == "__main__":
    main()
