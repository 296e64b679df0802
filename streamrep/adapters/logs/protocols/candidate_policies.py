"""The policies of a replay, by name, each in the form that the kind of log calls for."""

import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, cast

import numpy as np

from streamrep.adapters.logs.log import LIVE_ONLY, Log, LogOptions
from streamrep.adapters.logs.readers.baseline_lists import read_baseline
from streamrep.agent import Agent
from streamrep.core.errors import InputError
from streamrep.core.inputs import MAX_DIM
from streamrep.evaluation.candidate_policies import CandidatePolicy, Learning, Popularity, Uniform
from streamrep.evaluation.item_policies import Deployed, Listed
from streamrep.evaluation.ranking import Drawn, MostLiked, Ranker, Scored
from streamrep.policies import Adaptive, Independent, Random
from streamrep.policies.base import Policy
from streamrep.recommender import Recommender
from streamrep.recommender.warm_start import Learned
from streamrep.tables import read_history

CATALOGUE, POPULARITY, BASELINE = "catalogue", "popularity", "baseline"
#: The baselines that need the events in time order.
TRENDING, RULES, AGAIN = LIVE_BASELINES = "trending", "rules", "again"
#: A policy's settings, or the name of one that has none.
Choice = Policy | str
#: A recommender's default `max_tasks`. A replay's has room for every user, as a service has on disk.
_USUAL_ROOM = 100_000

_WITH_SETTINGS: dict[str, Callable[[], Policy]] = {
    "adaptive": Adaptive,
    "independent": Independent,
    "random": Random,
}
_NAMED = (CATALOGUE, "adaptive", "independent", *LIVE_BASELINES, POPULARITY, "random")


def by_name(policies: Sequence[str | Policy]) -> dict[str, Choice]:
    chosen: dict[str, Choice] = {}
    for policy in [policies] if isinstance(policies, str | Policy) else policies:
        if not isinstance(policy, Policy) and not (isinstance(policy, str) and policy in _NAMED):
            raise InputError(f"there is no policy {policy!r}; choose among {', '.join(_NAMED)}")
        name = policy if isinstance(policy, str) else type(policy).__name__.lower()
        if name in chosen:
            raise InputError(f"the policy {name} is given twice")
        chosen[name] = _WITH_SETTINGS[name]() if policy in tuple(_WITH_SETTINGS) else policy
    return chosen


def usual(log: Log) -> dict[str, Choice]:
    """Policies over features learn nothing from likes. A bare agent's log describes no items."""
    if log.kind == "likes" or log.ids or len(log.features) > MAX_DIM:
        return by_name([CATALOGUE, *(LIVE_BASELINES if log.timeline else ()), POPULARITY, "random"])
    first = [] if log.format == "decisions" else [CATALOGUE]
    return by_name([*first, "adaptive", "independent", POPULARITY, "random"])


def learns(choice: Choice) -> bool:
    return choice == CATALOGUE or not isinstance(choice, str | Random)


def to_save(chosen: dict[str, Choice], log: Log) -> Choice:
    """The first policy that learns. A recommender is of no use without its items' ids."""
    for choice in filter(learns, chosen.values()):
        if choice != CATALOGUE or log.catalogue or log.ids:
            return choice
    raise InputError(f"a log in the {log.format} format gives items no ids; save --policy adaptive instead")


def compared(chosen: dict[str, Choice], log: Log, options: LogOptions) -> dict[str, CandidatePolicy]:
    made = {name: _candidate_policy(choice, log, options) for name, choice in chosen.items()}
    if options.baseline is not None:
        made[BASELINE] = Listed({user: items for _, user, items in read_baseline(log, options)})
    return made


def _candidate_policy(choice: Choice, log: Log, options: LogOptions) -> CandidatePolicy:
    if choice == CATALOGUE:
        if log.format == "decisions" and not log.ids:
            raise InputError(
                "this log holds rows of features and no items, so it is not for the catalogue policy"
            )
        count = len(log.catalogue.ids) if log.catalogue and log.kind == "likes" else log.items
        shop = new_shop(log, options, count)
        return Deployed(shop, log.ids or list(log.described())[:count], live=log.kind == "ratings")
    if choice in LIVE_BASELINES:
        raise InputError(f"the policy {choice} is for {LIVE_ONLY}")
    if isinstance(choice, str):
        return Popularity(log.items, np.random.default_rng([options.seed, 1]))
    if isinstance(choice, Random):
        return Uniform()
    return Learning(new_agent(choice, log, options), 1e6 * options.user_memory)


def new_agent(policy: Policy, log: Log, options: LogOptions) -> Agent:
    if len(log.features) > MAX_DIM:
        raise InputError(
            f"the items have {len(log.features):,} ids or features, and only the catalogue policy takes "
            f"more than {MAX_DIM:,}"
        )
    return Agent(len(log.features), options.seed, policy=policy, max_tasks=log.users + 1)


def new_shop(log: Log, options: LogOptions, count: int | None = None, **settings: Any) -> Recommender:
    """A recommender with default settings, the log's first `count` items and its users' attributes."""
    room = max(log.users + len(log.people), _USUAL_ROOM)
    shop = Recommender(seed=options.seed, rewards=log.worth or None, max_tasks=room, **settings)
    shop.add_items(dict(list(log.described().items())[:count]))
    for user, attributes in log.people.items():
        shop.set_user(user, attributes)
    return shop


def warm(shop: Recommender, log: Log, write: Callable[[Path], int]) -> list[str]:
    """Learn the history that `write` gives, and return what the recommender assumed of it."""
    with tempfile.TemporaryDirectory(prefix="streamrep-") as folder:
        path = Path(folder, "history.parquet")
        if not write(path):
            return []
        history = read_history(path, log.worth if "kind" in log.columns else ())
    return cast(Learned, shop.warm_start(history, progress=False)).notes


def ranker(candidate_policy: CandidatePolicy, log: Log, options: LogOptions) -> Ranker:
    """Update a policy with the rows that are not hidden."""
    likes, items, rng = log.likes, log.catalogue, np.random.default_rng([options.seed, 3])
    assert likes is not None
    assert items is not None
    if isinstance(candidate_policy, Deployed):
        log.notes += warm(candidate_policy.shop, log, likes.history)
    if isinstance(candidate_policy, Deployed | Listed):
        return candidate_policy
    if isinstance(candidate_policy, Learning):
        candidate_policy.study(likes.batches())
        return Scored(candidate_policy, items.rows, len(items.ids), rng)
    return (
        MostLiked(likes.counts, rng)
        if isinstance(candidate_policy, Popularity)
        else Drawn(len(items.ids), rng)
    )
