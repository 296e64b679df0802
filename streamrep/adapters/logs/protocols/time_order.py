"""`--split live`: the chosen policies, and a history played to them in time order."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from streamrep.adapters.logs.log import Log, LogOptions, Timeline
from streamrep.adapters.logs.protocols import candidate_policies as named
from streamrep.adapters.logs.readers.baseline_lists import read_baseline
from streamrep.core.settings_table import SERVICE_DEFAULTS
from streamrep.evaluation.live import SCORED, LivePolicy, Played, play
from streamrep.evaluation.live_baselines import (
    Again,
    RandomItems,
    Rules,
    Trending,
    filling_half_life,
    half_lives,
)
from streamrep.evaluation.live_policies import LiveAgent, LiveLists, Served
from streamrep.evaluation.ratings import take
from streamrep.policies import Random


class LiveResult(NamedTuple):
    """The lists and the policies, by name. `trends` has the nDCG of `trending` at each half-life."""

    played: Played
    policies: dict[str, LivePolicy]
    trends: dict[float, float]


def replay_live(
    log: Log, chosen: dict[str, named.Choice], options: LogOptions, progress: Callable[[float], None]
) -> LiveResult:
    timeline = log.timeline
    assert timeline is not None
    lives = half_lives(timeline.stream.time[: timeline.start])
    policies = {name: _policy(choice, log, timeline, options, lives) for name, choice in chosen.items()}
    if options.baseline is not None:
        policies[named.BASELINE] = LiveLists(read_baseline(log, options), timeline.users)
    trends = {f"{named.TRENDING} {life}": life for life in lives if named.TRENDING in policies}
    tried = {name: policy for name, policy in policies.items() if name != named.TRENDING}
    tried |= {name: Trending(len(timeline.items), life) for name, life in trends.items()}
    settings = {"k": options.top, "scored": options.scored or SCORED}
    played = play(
        timeline.stream, timeline.start, tried, repeats=options.repeats, progress=progress, **settings
    )
    ndcg = {name: float(played.gains(name).sum() / max(played.counted.sum(), 1)) for name in trends}
    best = max(ndcg, key=ndcg.__getitem__, default="")
    lists = {name: played.lists[best if name == named.TRENDING else name] for name in policies}
    log.notes += [note for policy in policies.values() if isinstance(policy, Served) for note in policy.notes]
    return LiveResult(
        replace(played, lists=lists), policies, {life: ndcg[name] for name, life in trends.items()}
    )


def _policy(
    choice: named.Choice, log: Log, timeline: Timeline, options: LogOptions, lives: list[float]
) -> LivePolicy:
    assert log.catalogue is not None
    count, rng = len(timeline.items), np.random.default_rng([options.seed, 3])
    if choice == named.CATALOGUE:
        described = log.described()
        return Served(
            named.new_shop(log, options, 0, **({} if timeline.rated else SERVICE_DEFAULTS)),
            timeline.users,
            [log.catalogue.ids[item] for item in timeline.items.tolist()],
            lambda items: {item: described[item] for item in items},
            kinds=bool(log.worth) and "kind" in log.columns,
            rated=timeline.rated,
            explained=True,
        )
    if isinstance(choice, str):
        simple = {named.RULES: Rules, named.AGAIN: Again}.get(choice, Trending)
        return simple(count, math.inf if choice == named.POPULARITY else filling_half_life(lives))
    if isinstance(choice, Random):
        return RandomItems(rng)
    agent, features = named.new_agent(choice, log, options), take(log.catalogue.rows, timeline.items)
    return LiveAgent(agent, 1e6 * options.user_memory, timeline.users, features, rng)
