"""What other policies would have earned on a bandit log.

A policy is scored on each row before it learns that row's reward. With π its chance of the logged choice,
p the logged propensity, w = π/p and q a model of the reward fitted to earlier rows:

    IPS = mean(w r)      self-normalised = Σ w r / Σ w      doubly robust = mean(Σₐ π(a) q(a) + w (r − q))

Each term is unbiased given the rows before it, so the usual intervals hold for a policy that learns, too.

In a slate, π and p are the chances of the logged item at the logged position, and a reward is taken to depend
on its own item and position alone. A slate is ranked once, before any of its rewards is learned, and the
intervals count slates.
"""

from collections.abc import Iterable, Mapping, Sequence
from itertools import pairwise

import numpy as np

from streamrep.core.types import Indices, Matrix, SparseRows, TaskId, Vector
from streamrep.evaluation.candidate_policies import PLAIN, CandidatePolicy, Rows, new_means
from streamrep.evaluation.intervals import Ratio, Sums
from streamrep.evaluation.ratings import CURVE_LENGTH
from streamrep.evaluation.reward_model import encode, new_weights, predict, update_weights
from streamrep.native.compiled import kernel
from streamrep.policies.selection import distribution
from streamrep.recommender.catalogue.encoder import Encoder

LOGGING = "logging"
#: A smaller propensity is taken for a fault in the log: its weight would overflow the sums of squares.
MIN_PROPENSITY = 1e-30
#: The cold-start curve follows this many tasks, the first ones.
_FOLLOWED = 200_000
_LEAST_FOR_A_POINT = 10


class OffPolicyResult:
    """Running sums of w, w r and the doubly robust term for each policy. For the logging policy w is 1."""

    def __init__(self, names: Iterable[str]) -> None:
        self._columns = {name: 3 * place for place, name in enumerate([LOGGING, *names])}
        self._overall = Sums(3 * len(self._columns))
        self._squares = np.zeros(3 * len(self._columns))
        self._turns = [Sums(3 * len(self._columns)) for _ in range(CURVE_LENGTH)]
        self._seen: dict[TaskId, int] = {}
        self._used = np.zeros(len(self._columns), np.int64)
        self._least, self._most = np.inf, -np.inf
        self._rewarded = 0
        #: Scored rows whose choice was certain although there were other candidates.
        self.certain = 0

    def value(self, name: str) -> Ratio | None:
        """The self-normalised estimate."""
        column = self._columns[name]
        return self._overall.ratio(column + 1, column, self._bounds(), self._size(column))

    def ips(self, name: str) -> Ratio | None:
        return self._overall.ratio(self._columns[name] + 1, 0, self._bounds(), self.effective_size(name))

    def doubly_robust(self, name: str) -> Ratio | None:
        return self._overall.ratio(self._columns[name] + 2, 0, self._bounds(), self.effective_size(name))

    def mean_weight(self, name: str) -> Ratio | None:
        """The mean of w: near 1 if the propensities are true and the log tried all that the policy would."""
        return self._overall.ratio(self._columns[name], 0, (0.0, 0.0), self.effective_size(name))

    def effective_size(self, name: str) -> float:
        return self._size(self._columns[name])

    def effective_rewards(self, name: str) -> float:
        """How many rewards other than 0, such as clicks, the estimate rests on.

        It is at least as many as the log's own rate would give, since finding none of those is evidence too.
        """
        usual = self.effective_size(name) * self._rewarded / max(self.rows_used(LOGGING), 1)
        return max(usual, self._size(self._columns[name] + 1))

    def rows_used(self, name: str) -> int:
        """The rows whose logged choice the policy might have made."""
        return int(self._used[self._columns[name] // 3])

    def curve(self, name: str) -> list[Ratio | None]:
        """The self-normalised estimate at tasks' first, second, ... row, where enough rows support one."""
        length = max((turn for turn, sums in enumerate(self._turns, 1) if sums.rows), default=0)
        column = self._columns[name]
        return [
            self._normalised(sums, column) if sums.effective_size(column) >= _LEAST_FOR_A_POINT else None
            for sums in self._turns[:length]
        ]

    def _normalised(self, sums: Sums, column: int) -> Ratio | None:
        return sums.ratio(column + 1, column, self._bounds(), sums.effective_size(column))

    def _size(self, column: int) -> float:
        squares = self._squares[column]
        return float(self._overall.totals[column] ** 2 / squares) if squares else 0.0

    def _bounds(self) -> tuple[float, float]:
        """The range of the rewards. If only one value was seen, clicks are the likeliest kind of reward."""
        if self._least == self._most:
            return min(self._least, 0.0), max(self._most, 1.0)
        return self._least, self._most

    def add(self, rows: Rows, heads: list[int], judged: list[Matrix]) -> None:
        """Take what `_follow` found for each policy. `heads` are the rows that start a slate."""
        rewards, propensities, weights = map(np.asarray, (rows.rewards, rows.propensities, rows.weights))
        columns = [np.ones(len(rewards)), rewards, rewards]
        for chance, modelled, predicted in (terms.T for terms in judged):
            w = chance / propensities
            columns += [w, w * rewards, modelled + w * (rewards - predicted)]
        scored = weights > 0
        block = np.column_stack(columns) * weights[:, None]
        self._overall.add(np.add.reduceat(block, heads)[scored[heads]])
        block = block[scored]
        self._squares += np.square(block).sum(axis=0)
        turns = np.array(self._count_turns(rows.tasks))[scored]
        for task in rows.ended:
            self._seen.pop(task, None)
        for turn in np.unique(turns[turns < CURVE_LENGTH]):
            self._turns[turn].add(block[turns == turn])
        self._used += np.count_nonzero(block[:, ::3], axis=0)
        self._rewarded += int(np.count_nonzero(rewards[scored]))
        self._least = float(rewards[scored].min(initial=self._least))
        self._most = float(rewards[scored].max(initial=self._most))
        self.certain += sum(
            len(rows.items[row]) > 1 for row in np.flatnonzero(scored & (propensities == 1)).tolist()
        )

    def _count_turns(self, tasks: Sequence[TaskId]) -> list[int]:
        seen, turns = self._seen, []
        for task in tasks:
            turn = seen.get(task, 0 if len(seen) < _FOLLOWED else CURVE_LENGTH)
            if turn < CURVE_LENGTH:
                seen[task] = turn + 1
            turns.append(turn)
        return turns


def replay_bandit(
    log: Iterable[Rows], items: int, compared: Mapping[str, CandidatePolicy]
) -> OffPolicyResult:
    """Score every policy on every row or slate, and then update it with those rewards."""
    result, encoder = OffPolicyResult(compared), Encoder()
    players = [(candidate_policy, new_means(items), new_weights()) for candidate_policy in compared.values()]
    for given in log:
        x = encode(encoder, given.request_contexts, len(given.rewards))
        rows = given._replace(request_contexts=given.request_contexts or [PLAIN] * len(given.rewards))
        heads = [row for row, request_context in enumerate(rows.request_contexts) if request_context.depth]
        result.add(rows, heads, [_follow(*player, rows, heads, x) for player in players])
    return result


def _follow(
    candidate_policy: CandidatePolicy,
    means: Matrix,
    weights: Matrix,
    rows: Rows,
    heads: list[int],
    x: SparseRows,
) -> Matrix:
    """For each row: π of the logged choice, Σ π q, and q of the logged choice."""
    terms = np.empty((len(rows.rewards), 3))
    ranks = [
        0 if request_context.rest else request_context.position or 0
        for request_context in rows.request_contexts
    ]
    logged = np.column_stack([rows.indices, rows.rewards, ranks])
    for head, end in pairwise([*heads, len(terms)]):
        task, candidates, items = rows.tasks[head], rows.candidates[head], rows.items[head]
        scores = candidate_policy.scores(task, candidates, items, rows.request_contexts[head])
        _judge(scores, items, logged, head, end, x.starts, x.columns, x.values, means, weights, terms)
        for row in range(head, end):
            candidate_policy.learn(
                task, candidates, items, rows.indices[row], rows.rewards[row], rows.request_contexts[row]
            )
    for task in rows.ended:
        candidate_policy.end(task)
    return terms


@kernel
def chances_at(scores: Vector, position: int) -> Vector:
    """Each candidate's chance of a position, if they are ranked by score and ties are broken at random."""
    if not position:
        return distribution(scores, 0.0)
    level, ties, above = np.inf, 0, 0
    for _ in range(position + 1):  # down through the different scores, to the one that covers the position
        last, level, ties = level, -np.inf, 0
        for score in scores:
            if (score < last or not above) and score >= level:
                level, ties = score, ties * (score == level) + 1
        above += ties
        if above > position:
            break
    chances = np.zeros(len(scores))
    for i in range(len(scores)):
        chances[i] = (scores[i] == level) / max(ties, 1)
    return chances


@kernel
def _judge(
    scores: Vector,
    items: Indices,
    logged: Matrix,
    head: int,
    end: int,
    starts: Indices,
    columns: Indices,
    values: Vector,
    means: Matrix,
    weights: Matrix,
    terms: Matrix,
) -> None:
    """Write the terms of one slate's rows. Only then does q learn their rewards.

    Args:
        logged: For each row, the index of the shown candidate, the reward and the position.
        starts, columns, values: Each row's x, as compressed sparse rows.
    """
    for row in range(head, end):
        at, x = columns[starts[row] : starts[row + 1]], values[starts[row] : starts[row + 1]]
        chances, index, modelled = chances_at(scores, int(logged[row, 2])), int(logged[row, 0]), 0.0
        for i in range(len(items)):
            if chances[i] > 0:
                modelled += chances[i] * predict(means, weights, items[i], at, x)
        terms[row, 0], terms[row, 1] = chances[index], modelled
        terms[row, 2] = predict(means, weights, items[index], at, x)
    for row in range(head, end):
        at, x = columns[starts[row] : starts[row + 1]], values[starts[row] : starts[row + 1]]
        update_weights(means, weights, items[int(logged[row, 0])], at, x, logged[row, 1])
