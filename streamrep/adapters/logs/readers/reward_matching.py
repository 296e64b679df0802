"""Match a decision log's rewards to its decisions, by the rules of the agent that wrote it."""

import math
from array import array
from bisect import bisect_left
from collections import OrderedDict
from typing import Any

import numpy as np

from streamrep.adapters.logs.readers.line_logs import Source

#: A share of the rows that is too small to move an estimate.
_FEW = 0.02


class RewardMatcher:
    """Each row's reward, or NaN. A number settles a decision. Kinds of event add up, each once.

    Attributes:
        decisions: The id of each row's decision, or -1.
        span: The first and the last time of a decision, if they have times.
    """

    def __init__(self, header: dict[str, Any], default: float | None) -> None:
        self.values, self.decisions = array("d"), list[int]()
        self._given, self._settings = default, dict[str, Any]()
        self.configure(header)
        #: A decision's id, to its row, its time and the kinds of event that it has had.
        self._pending = OrderedDict[int, tuple[int, float, tuple[str, ...]]]()
        #: The rows that are decisions, whose ids rise.
        self._rows = array("q")
        self._expired, self._now = 0, -math.inf
        self.span: tuple[float, float] | None = None

    def configure(self, changes: dict[str, Any]) -> None:
        settings = self._settings = self._settings | changes
        self._timeout = settings.get("reward_timeout") or math.inf
        self._limit = settings.get("max_pending") or math.inf
        default = settings.get("default_reward") if self._given is None else self._given
        self._default = math.nan if default is None else default

    def add(self, reward: float, decision: int | None, time: float) -> None:
        if decision is not None:
            self._pending[decision] = len(self.values), time, ()
            self._rows.append(len(self.values))
            if 0 < time < math.inf:
                self.span = self.span[0] if self.span else time, time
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

    def match_counted(self, decision: int, reward: float, kind: str | None) -> bool:
        """The log says that this reward was in time."""
        return (self.match if decision in self._pending else self.match_late)(decision, reward, kind)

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

    def settle(self, source: Source) -> tuple[list[str], list[str]]:
        """Give the default to the decisions that still wait, or leave them out. Returns notes and doubts.

        To keep only those that have had a reward would keep the clicks and lose the zeros.
        """
        self.advance(self._now)
        waiting = [row for row, _, kinds in self._pending.values() if not kinds]
        for row in waiting:
            self.values[row] = self._default
        silent, few = self._expired + len(waiting), _FEW * len(self.values)
        notes, doubts = list[str](), list[str]()
        if math.isnan(self._default):
            source.skipped["decisions that still await their reward"] = len(waiting)
            source.skipped["decisions that expired with no reward"] = self._expired
            if silent > few:
                alike = len(np.unique(np.extract(np.isfinite(self.values), self.values))) == 1
                (doubts if alike else notes).append(
                    f"{silent / len(self.values):.0%} of the rows have no reward and are left out. "
                    "If no reward means no click, the estimates are too high: give --default-reward 0."
                )
        elif silent:
            notes.append(f"{silent:,} decisions got no reward, and count as the default, {self._default:g}.")
            if len(waiting) > few and source.options.default_reward is None:
                doubts.append(
                    f"{len(waiting) / len(self.values):.0%} of the rows still await their reward, and count "
                    f"as the default, {self._default:g}. Rewards yet to come would change the estimates."
                )
        return notes, doubts
