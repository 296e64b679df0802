"""`streamrep simulate`'s runs as Ray tasks."""

from collections.abc import Sequence

from streamrep.adapters.synthetic import Scenario
from streamrep.experiments.candidate_policies import CandidatePolicy
from streamrep.experiments.parallel import Advance
from streamrep.experiments.sweep import Results, by_policy, checked_runs, play
from streamrep.serving.shards.ray_cluster import connect


def sweep_on_ray(
    shape: Scenario, policies: Sequence[CandidatePolicy], seeds: Sequence[int], address: str, advance: Advance
) -> Results:
    """The same results as `sweep`, with one Ray task for each policy and seed."""
    runs = checked_runs(shape, policies, seeds)
    ray = connect(address)
    remote = ray.remote(play)
    waiting = calls = [remote.remote(shape, *run) for run in runs]
    while waiting:
        done, waiting = ray.wait(waiting)
        advance(len(done) * shape.tasks)
    return by_policy(runs, ray.get(calls))
