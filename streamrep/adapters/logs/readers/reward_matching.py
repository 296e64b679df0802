"""Match a decision log's rewards to its decisions, by the rules of the agent that wrote it."""

import math
from array import array
from bisect import bisect_left
from collections import OrderedDict
from typing import Any

from streamrep.adapters.logs.readers.line_logs import Source

_WAITING = "decisions that still await their reward"


class RewardMatcher:
    """Each row's reward, or NaN. A number settles a decision. Kinds of event add up, each once.

    Attributes:
        decisions: The id of each row's decision, or -1.
    """

    def __init__(self, header: dict[str, Any], default: float | None) -> None:
        self.values, self.decisions = array("d"), list[int]()
        self._timeout = header.get("reward_timeout") or math.inf
        self._limit = header.get("max_pending") or math.inf
        default = header.get("default_reward") if default is None else default
        self._default = math.nan if default is None else default
        #: A decision's id, to its row, its time and the kinds of event that it has had.
        self._pending = OrderedDict[int, tuple[int, float, tuple[str, ...]]]()
        #: The rows that are decisions, whose ids rise.
        self._rows = array("q")
        self._expired, self._now = 0, -math.inf

    def add(self, reward: float, decision: int | None, time: float) -> None:
        if decision is not None:
            self._pending[decision] = len(self.values), time, ()
            self._rows.append(len(self.values))
        self.values.append(reward)
        self.decisions.append(-1 if decision is None else decision)

    def match(self, decision: int, reward: float, kind: str | None) -> bool:
        """Whether the decision takes this reward."""
        if decision not in self._pending:
            return False
        row, time, kinds = self._pending[decision]
        if kind in kinds or (kinds and kind is None):
            return False
        self.values[row] = reward + (self.values[row] if kinds else 0.0)
        if kind is None:
            del self._pending[decision]
        else:
            self._pending[decision] = row, time, (*kinds, kind)
        return True

    def match_late(self, decision: int, reward: float, kind: str | None) -> bool:
        """A reward after the wait takes the place of the default. Further kinds, and refunds, add to it."""
        at = bisect_left(self._rows, decision, key=self.decisions.__getitem__)
        if at == len(self._rows) or self.decisions[row := self._rows[at]] != decision:
            return False
        if silent := math.isnan(self.values[row]) or self.values[row] == self._default:
            self._expired = max(self._expired - (decision not in self._pending), 0)
        self.values[row] = reward + (self.values[row] if kind and not silent else 0.0)
        return True

    def advance(self, now: float) -> None:
        self._now, pending = max(self._now, now), self._pending
        while pending and (
            len(pending) > self._limit or next(iter(pending.values()))[1] <= self._now - self._timeout
        ):
            row, _, kinds = pending.popitem(last=False)[1]
            if not kinds:
                self.values[row] = self._default
                self._expired += 1

    def settle(self, source: Source) -> list[str]:
        """Count the decisions that have no reward of their own, and say what became of them."""
        if source.options.default_reward is not None:
            self._limit = 0
        self.advance(self._now)
        source.skipped[_WAITING] = missing = sum(not kinds for _, _, kinds in self._pending.values())
        notes = []
        if math.isnan(self._default):
            source.skipped["decisions that expired with no reward"] = self._expired
            missing += self._expired
        elif self._expired:
            notes.append(
                f"{self._expired:,} decisions got no reward, and count as the default, {self._default:g}."
            )
        if missing > 0.02 * len(self.values):
            notes.append(
                f"{missing / len(self.values):.0%} of the rows have no reward and are left out. "
                "If silence means no click, the estimates are too high: give --default-reward 0."
            )
        return notes
