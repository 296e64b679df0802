"""Run several policies on several seeds of a scenario."""

from collections.abc import Iterable, Sequence
from functools import partial
from itertools import product
from typing import Any

import streamrep
from streamrep.adapters.synthetic import Scenario
from streamrep.evaluation.trial import Trial, summarise
from streamrep.experiments.candidate_policies import CandidatePolicy
from streamrep.experiments.parallel import Advance, run_all
from streamrep.experiments.simulation import Recorder

Results = dict[str, list[Trial]]


def sweep(
    shape: Scenario,
    policies: Sequence[str | CandidatePolicy],
    seeds: Sequence[int],
    jobs: int = 1,
    advance: Advance = lambda _: None,
) -> Results:
    """Each policy's trials, which do not depend on `jobs`. `advance` is told how many more tasks finished."""
    runs = checked_runs(shape, policies, seeds)
    return by_policy(runs, run_all([partial(play, shape, *run) for run in runs], jobs, advance))


def checked_runs(
    shape: Scenario, policies: Sequence[str | CandidatePolicy], seeds: Sequence[int]
) -> list[tuple[CandidatePolicy, int]]:
    compared = list(map(CandidatePolicy.of, policies))
    for candidate_policy in compared:
        candidate_policy.check(shape)
    return list(product(compared, seeds))


def play(
    shape: Scenario, candidate_policy: CandidatePolicy, seed: int, advance: Advance = lambda _: None
) -> Trial:
    return Recorder(shape, candidate_policy, seed).play(lambda _: advance(1))


def by_policy(runs: Iterable[tuple[CandidatePolicy, int]], trials: Iterable[Trial]) -> Results:
    results: Results = {}
    for (candidate_policy, _), trial in zip(runs, trials, strict=True):
        results.setdefault(candidate_policy.label, []).append(trial)
    return results


def report(name: str, shape: Scenario, results: Results) -> dict[str, Any]:
    """What `streamrep simulate --json` prints."""
    return {
        "scenario": name,
        "settings": shape.model_dump(mode="json"),
        "seeds": [trial.seed for trial in next(iter(results.values()))],
        "policies": {policy: summarise(trials) for policy, trials in results.items()},
        "version": streamrep.__version__,
    }
