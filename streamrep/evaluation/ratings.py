"""Replay ratings: each user is offered only items that they rated, so every choice has its real reward."""

from collections.abc import Iterable, Mapping
from itertools import islice
from typing import NamedTuple

import numpy as np

from streamrep.core.types import Candidates, Indices, Matrix, SparseRows, TaskId, Vector
from streamrep.evaluation.candidate_policies import CandidatePolicy, Uniform
from streamrep.evaluation.intervals import Ratio, Sums
from streamrep.native.compiled import kernel
from streamrep.policies.selection import select

CURVE_LENGTH = 30
_USERS_A_BLOCK = 256


class Rater(NamedTuple):
    """A user, the items that they rated, and the ratings."""

    name: TaskId
    items: Indices
    rewards: Vector


class RatingsResult:
    """Each policy's mean reward. A user's rewards hang together, so the intervals count users."""

    def __init__(self, names: Iterable[str], rounds: int) -> None:
        self._columns = {name: column for column, name in enumerate(names, 1)}
        self._overall = Sums(1 + len(self._columns))
        self._turns = [Sums(1 + len(self._columns)) for _ in range(min(rounds, CURVE_LENGTH))]
        self._bounds = (np.inf, -np.inf)
        #: Users with no more items than rounds, who are shown everything by every policy.
        self.exhausted = 0

    def value(self, name: str) -> Ratio | None:
        return self._overall.ratio(self._columns[name], 0, self._bounds)

    def curve(self, name: str) -> list[Ratio | None]:
        """The mean reward of users' first, second, ... recommendation."""
        return [sums.ratio(self._columns[name], 0, self._bounds) for sums in self._turns if sums.rows]

    def add(self, users: list[Rater], plays: list[Matrix]) -> None:
        rewards = np.concatenate([user.rewards for user in users])
        self._bounds = min(self._bounds[0], float(rewards.min())), max(self._bounds[1], float(rewards.max()))
        self.exhausted += sum(len(user.items) == len(play) for user, play in zip(users, plays, strict=True))
        self._overall.add(np.array([play.sum(axis=0) for play in plays]))
        for turn, sums in enumerate(self._turns):
            sums.add(np.array([play[turn] for play in plays if turn < len(play)]))


def replay_ratings(
    users: Iterable[Rater],
    features: Candidates,
    compared: Mapping[str, CandidatePolicy],
    rounds: int,
    seed: int,
) -> RatingsResult:
    """Each policy shows each user up to `rounds` of their items, one at a time and none twice."""
    result = RatingsResult(compared, rounds)
    players = [(candidate_policy, np.random.default_rng([seed, 2])) for candidate_policy in compared.values()]
    stream = iter(users)
    while block := list(islice(stream, _USERS_A_BLOCK)):
        plays = []
        for user in block:
            turns = min(rounds, len(user.items))
            earned = [
                _visit(candidate_policy, user, features, rng.random(turns))
                for candidate_policy, rng in players
            ]
            plays.append(np.column_stack([np.ones(turns), *earned]))
        result.add(block, plays)
    return result


def _visit(candidate_policy: CandidatePolicy, user: Rater, features: Candidates, uniforms: Vector) -> Vector:
    """The reward of each turn. The uniform policy gets its exact expectation."""
    earned = np.full(len(uniforms), user.rewards.mean())
    if type(candidate_policy) is Uniform:
        return earned
    items, rewards = user.items.copy(), user.rewards.copy()
    for turn, uniform in enumerate(uniforms.tolist()):
        candidates = take(features, items)
        index, _ = select(candidate_policy.scores(user.name, candidates, items), 0.0, uniform)
        earned[turn] = reward = float(rewards[index])
        candidate_policy.learn(user.name, candidates, items, index, reward)
        items[index], rewards[index] = items[-1], rewards[-1]
        items, rewards = items[:-1], rewards[:-1]
    candidate_policy.end(user.name)
    return earned


def take(features: Candidates, items: Indices) -> Candidates:
    """The rows of these items."""
    if isinstance(features, SparseRows):
        return SparseRows(*_take(features.starts, features.columns, features.values, items), features.dim)
    return features.take(items, axis=0)


@kernel
def _take(
    starts: Indices, columns: Indices, values: Vector, items: Indices
) -> tuple[Indices, Indices, Vector]:
    ends = np.zeros(len(items) + 1, np.int64)
    for i in range(len(items)):
        ends[i + 1] = ends[i] + starts[items[i] + 1] - starts[items[i]]
    kept_columns, kept_values = np.empty(ends[-1], np.int64), np.empty(ends[-1])
    for i in range(len(items)):
        for j in range(ends[i + 1] - ends[i]):
            kept_columns[ends[i] + j] = columns[starts[items[i]] + j]
            kept_values[ends[i] + j] = values[starts[items[i]] + j]
    return ends, kept_columns, kept_values
