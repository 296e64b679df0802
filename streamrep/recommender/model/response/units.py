"""The units in which the model holds rewards, and the fence that bounds an outlier's influence.

A reward r is held as (r − floor) / unit. The floor is the default reward. Without one, or where the
rewards are costs, it is the lowest reward so far, and the unit is the widest distance from it. Each kind of
reward has a range of its own. A reward that lies several widths outside its range counts as one width
outside, and leaves the range as it is. When most recent rewards do so, their scale has changed, and the range
is taken from them anew.

Ratings have no such thing as nothing earned, and their effects add up where those on clicks multiply. So
their floor lies three widths below the lowest, which makes every ratio so near 1 that multiplying is adding.
"""

import statistics
from collections import Counter, deque
from dataclasses import dataclass, field
from decimal import ROUND_CEILING, ROUND_FLOOR, Context
from typing import Annotated, NamedTuple

import numpy as np

from streamrep.core.types import Indices, Vector
from streamrep.storage.schema import Within

#: A reward is an outlier this many widths outside its range, or `_ORDERS` widths until `_RECENT` have come.
_FENCE, _ORDERS, _RECENT = 4.0, 1_000.0, 16
#: Rewards are costs, and no mere dislikes, if none is above the default and this share of impressions is
#: below.
_COSTS = 0.2
#: Found items are rated, and not merely chosen, while the numbers of the last so many vary.
FINDINGS = 64
#: Numbers are ratings once less than the first share of them are the lowest one, until more than the second
#: are.
_SELDOM, _OFTEN, _DEPTH = 0.3, 0.6, 3.0


def bounded(value: float) -> float:
    """A prediction above the largest reward, bent so that it stays under twice that and keeps its order.

    The first clicks come before any default reward, and can make the level far too high for a while.
    """
    return value if value <= 1 else 2 - 1 / value


def _rounded(number: float, rounding: str) -> float:
    return float(Context(2, rounding).create_decimal(repr(float(number))))


class Admitted(NamedTuple):
    """A reward in the model's units, and as it counted in the caller's.

    What was y is now `shift` + `factor`·y.
    """

    value: float
    counted: float
    shift: float = 0.0
    factor: float = 1.0


@dataclass(slots=True)
class Range:
    low: float
    high: float
    #: The latest rewards that differed from the floor, outliers included, each after its user's key.
    recent: deque[tuple[int, float]] = field(default_factory=lambda: deque(maxlen=_RECENT))

    def fence(self, reward: float) -> float:
        width = self.high - self.low
        reach = width * (_FENCE if len(self.recent) == _RECENT else _ORDERS)
        if not width or self.low - reach <= reward <= self.high + reach:
            return reward
        return min(max(reward, self.low - width), self.high + width)

    def renew(self, floor: float) -> bool:
        """Take the range from the recent rewards, if most of them are far too large or small for it."""
        rewards, width = [reward for _, reward in self.recent], self.high - self.low
        typical = statistics.median(abs(each - floor) for each in rewards)
        if len(self.recent) < _RECENT or width / _ORDERS <= typical <= (1 + _FENCE) * width:
            return False
        usual = [each for each in rewards if abs(each - floor) <= 30 * typical]
        self.low, self.high = min(*usual, floor if min(usual) == max(usual) else usual[0]), max(usual)
        return True


@dataclass(slots=True)
class Units:
    #: What an impression earns if nothing is heard of it, if anything.
    default: float | None = None
    #: By kind, as distances from the floor. Plain numbers are under "", as they came.
    ranges: dict[str, Range] = field(default_factory=dict)
    floor: float = 0.0
    #: 0 until two rewards have differed, or one has differed from the default.
    unit: Annotated[float, Within(0)] = 0.0
    #: Whether the numbers are ratings; and fading counts of all numbers, and of those that were the lowest.
    rated: bool = False
    numbers: Annotated[float, Within(0)] = 0.0
    lowest: Annotated[float, Within(0)] = 0.0
    #: Whether the rewards are costs; and how many impressions there have been, and rewards below the default.
    costs: bool = False
    impressions: Annotated[int, Within(0)] = 0
    below: Annotated[int, Within(0)] = 0
    #: The latest numbers that came with items which users found, each after its user's key.
    findings: deque[tuple[int, float]] = field(default_factory=lambda: deque(maxlen=FINDINGS))

    @property
    def least(self) -> float:
        """What the lowest reward is in these units."""
        return _DEPTH / (1 + _DEPTH) if self.rated else 0.0

    @property
    def silent(self) -> bool:
        """Whether an impression of which nothing is heard has earned the floor."""
        return self.default == self.floor

    @property
    def default_value(self) -> float:
        """What such an impression has earned. It is above the floor where all rewards are costs."""
        return 0.0 if self.default is None else (self.default - self.floor) / (self.unit or 1.0)

    @property
    def graded(self) -> bool:
        """Whether the plain numbers so far have had more than two values."""
        span = self.ranges.get("")
        return span is not None and (
            self.rated or any(span.low < each < span.high for _, each in span.recent)
        )

    def expect(self, default: float | None, worths: dict[str, float]) -> Admitted:
        """Take what the settings say of rewards, so that the first purchase is no outlier."""
        self.default, self.rated = default, self.rated and default is None
        for kind, worth in worths.items():
            self.ranges.setdefault(kind, Range(min(worth, 0.0), max(worth, 0.0)))
        return self._settle()

    def outward(self, value: float) -> float:
        return self.floor + (self.unit or 1.0) * value

    def admit(self, reward: float, kind: str | None = None, user: int = 0) -> Admitted:
        """A kind's reward is what it adds to the default."""
        if (span := self.ranges.get(kind or "")) is None:
            first = reward if self.default is None else self.default
            span = self.ranges[""] = Range(first, first)
            self._settle()
        base = 0.0 if kind else span.low if self.default is None else self.default
        mode = self.rated, self.costs
        if self.default is None:
            self._classify(1, reward == base, span.low < reward < span.high)
        elif not kind and reward < self.default >= span.high:
            self.below += 1
            self.costs |= len(self.ranges) == 1 and self.below >= max(_COSTS * self.impressions, _RECENT)
        counted, floor = span.fence(reward), self.floor * (not kind)
        if reward != base:
            span.recent.append((user, reward))
        usual = span.low <= reward <= span.high and abs(reward - base) * _ORDERS >= span.high - span.low
        if mode == (self.rated, self.costs) and (usual or reward == base):
            return Admitted((reward - floor) / (self.unit or 1.0), reward)
        if span.recent and span.renew(base):
            counted = span.fence(reward)
            return self._settle(counted, kind)._replace(shift=0.0, factor=1.0)
        if counted == reward:
            self.lowest = self.lowest if reward >= span.low else 1.0
            span.low, span.high = min(span.low, reward), max(span.high, reward)
        return self._settle(counted, kind)

    def found(self, reward: float, user: int) -> bool:
        """Take the number that came with an item which a user found. Returns whether it is a rating."""
        self.findings.append((user, reward))
        commonest = Counter(each for _, each in self.findings).most_common(1)[0][1]
        return commonest < 0.9 * len(self.findings) or reward <= (self.default or 0.0)

    def erase(self, user: int) -> Admitted:
        """An end of a range may be the amount that they alone paid, so each is widened to two digits."""
        for rewards in self.findings, *(span.recent for span in self.ranges.values()):
            for given in [given for given in rewards if given[0] == user]:
                rewards.remove(given)
        for span in self.ranges.values():
            span.low, span.high = _rounded(span.low, ROUND_FLOOR), _rounded(span.high, ROUND_CEILING)
        return self._settle()

    def move(self, user: int, into: int) -> None:
        """Those rewards are now another user's, and are erased with them."""
        for rewards in self.findings, *(span.recent for span in self.ranges.values()):
            for place in [place for place, given in enumerate(rewards) if given[0] == user]:
                rewards[place] = into, rewards[place][1]

    def _classify(self, count: float, lowest: float, between: bool) -> None:
        self.numbers, self.lowest = 0.999 * self.numbers + count, 0.999 * self.lowest + lowest
        share = self.lowest / self.numbers
        self.rated = share < _OFTEN if self.rated else between and share < _SELDOM

    def _floor_of(self, numbers: Range) -> float:
        return numbers.low - _DEPTH * (numbers.high - numbers.low) * self.rated

    def admit_all(self, rewards: Vector, users: Indices) -> tuple[Vector, Admitted]:
        """A history's rewards in the model's units. Its outliers are found from its own quantiles."""
        low, high = np.quantile(rewards, [0.001, 0.999], method="nearest")
        if low < high:
            rewards = rewards.clip(low - (high - low), high + (high - low))
        span = self.ranges.setdefault("", Range(float(rewards[0]), float(rewards[0])))
        span.low, span.high = min(span.low, float(rewards.min())), max(span.high, float(rewards.max()))
        last = np.flatnonzero(rewards > span.low)[-_RECENT:]
        span.recent.extend(zip(users[last].tolist(), rewards[last].tolist(), strict=True))
        if self.default is None:
            between = bool(((span.low < rewards) & (rewards < span.high)).any())
            self._classify(1_000, 1_000 * float(np.mean(rewards == span.low)), between)
        change = self._settle()
        return (rewards - self.floor) / (self.unit or 1.0), change

    def _settle(self, counted: float = 0.0, kind: str | None = None) -> Admitted:
        """Take the floor and the unit from the ranges, and give a reward in them."""
        floor, unit, numbers = self.floor, self.unit, self.ranges.get("")
        if self.default is None:
            self.floor = self._floor_of(numbers) if numbers else 0.0
        else:
            self.costs &= numbers is not None and len(self.ranges) == 1 and numbers.high <= self.default
            self.floor = numbers.low if numbers and self.costs else self.default
        ends = (
            end - self.floor * (not name)
            for name, span in self.ranges.items()
            for end in (span.low, span.high)
        )
        self.unit = max(map(abs, ends), default=0.0)
        value = (counted - self.floor * (not kind)) / (self.unit or 1.0)
        if not (unit and self.unit):
            return Admitted(value, counted)
        return Admitted(value, counted, (floor - self.floor) / self.unit, unit / self.unit)
