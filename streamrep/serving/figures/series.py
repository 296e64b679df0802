"""Counts and sums over time, by name: finely for the recent past, and coarsely for a year."""

from dataclasses import dataclass, field
from typing import Annotated, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from streamrep.storage.schema import FINITE, Scope, Shape, require, transient

Key: TypeAlias = tuple[str | None, ...]
#: A row for each step of time, with a count and a sum.
Values: TypeAlias = NDArray[np.float64]

#: Each resolution's seconds in a step, and how many steps it keeps.
RESOLUTIONS = (5, 180), (60, 1_440), (3_600, 744), (86_400, 366)
_TICK = RESOLUTIONS[0][0]
#: Additions wait in a dictionary, which costs far less than the arrays, until there are this many.
_MOST_PENDING = 64


class Span(NamedTuple):
    """A stretch of time up to now: its resolution, the steps in one of its points, and its points."""

    resolution: int
    steps: int
    points: int

    @property
    def seconds(self) -> int:
        """In one point."""
        return RESOLUTIONS[self.resolution][0] * self.steps


SPANS = {
    "minutes": Span(0, 1, 120),
    "hour": Span(1, 1, 60),
    "day": Span(1, 15, 96),
    "week": Span(2, 2, 84),
    "month": Span(2, 6, 120),
    "year": Span(3, 1, 365),
}


@dataclass(slots=True, eq=False)
class Run:
    """The values of the steps from `first` on."""

    first: int = 0
    values: Annotated[Values, Shape(None, 2), FINITE] = field(default_factory=lambda: np.zeros((0, 2)))

    def between(self, first: int, stop: int) -> Values:
        """A copy, with zeros where it has nothing."""
        found = np.zeros((stop - first, 2))
        low, high = max(first, self.first), min(stop, self.first + len(self.values))
        if low < high:
            found[low - first : high - first] = self.values[low - self.first : high - self.first]
        return found

    def add(self, step: int, count: float, total: float, kept: int) -> None:
        first, stop = (self.first, self.first + len(self.values)) if len(self.values) else (step, step)
        if not first <= step < stop:
            stop = max(stop, step + 1)
            if not count or step < (first := max(min(first, step), stop - kept)):
                return
            self.first, self.values = first, self.between(first, stop)
        self.values[step - first, 0] += count
        self.values[step - first, 1] += total


@dataclass(slots=True, eq=False)
class Series:
    count: float = 0.0
    total: float = 0.0
    runs: list[Run] = field(default_factory=lambda: [Run() for _ in RESOLUTIONS])

    def after_loading(self, scope: Scope) -> None:
        require(len(self.runs) == len(RESOLUTIONS), "its figures have other resolutions")


@dataclass(slots=True)
class Window:
    """A span's points, from the point numbered `first`. Point n begins at the date n · `span.seconds`."""

    span: Span
    first: int
    values: dict[Key, Values]

    def include(self, other: "Window") -> None:
        """Add another shard's, which may have been read a moment apart."""
        first = max(self.first, other.first)
        parts = [(each.first, key, values) for each in (self, other) for key, values in each.values.items()]
        self.first, self.values = first, {}
        for start, key, values in parts:
            self.values[key] = Run(start, values).between(first, first + len(values)) + self.values.get(
                key, 0
            )


@dataclass(slots=True, eq=False)
class Table:
    """Times are the ledger's steady ones, so that a step of the system's clock moves and drops nothing."""

    series: dict[Key, Series] = field(default_factory=dict)
    _pending: dict[tuple[float, Key], list[float]] = transient(factory=dict)

    def before_saving(self) -> None:
        self.flush()

    def add(self, time: float, key: Key, count: float, total: float) -> None:
        if (sums := self._pending.get(place := (time // _TICK, key))) is not None:
            sums[0] += count
            sums[1] += total
            return
        self._pending[place] = [count, total]
        if len(self._pending) > _MOST_PENDING:
            self.flush()

    def flush(self) -> None:
        pending, self._pending = self._pending, {}
        for (tick, key), (count, total) in pending.items():
            if (series := self.series.get(key := self.admitted(key))) is None:
                self._drop_old(tick * _TICK)
                series = self.series[key] = Series()
            series.count, series.total = series.count + count, series.total + total
            for run, (seconds, kept) in zip(series.runs, RESOLUTIONS, strict=True):
                run.add(int(tick) * _TICK // seconds, count, total, kept)

    def _drop_old(self, now: float) -> None:
        """A series that is no longer added to, such as an ended arm's, shrinks to its totals."""
        for series in self.series.values():
            for place, (seconds, kept) in enumerate(RESOLUTIONS):
                if 0 < (run := series.runs[place]).first + len(run.values) <= now // seconds - kept:
                    series.runs[place] = Run()

    def admitted(self, key: Key) -> Key:
        """The key under which that one is kept."""
        return key

    def totals(self) -> dict[Key, tuple[float, float]]:
        """Each count and sum since the folder began."""
        self.flush()
        return {key: (series.count, series.total) for key, series in self.series.items()}

    def window(self, span: Span, now: float, ahead: float) -> Window:
        """`ahead` is how far the steady time is ahead of the date."""
        self.flush()
        first, found = int(now // span.seconds) + 1 - span.points, {}
        start, stop = first * span.steps, (first + span.points) * span.steps
        for key, series in self.series.items():
            run = series.runs[span.resolution]
            if run.first + len(run.values) > start:
                found[key] = np.add.reduceat(run.between(start, stop), range(0, stop - start, span.steps))
        return Window(span, first - round(ahead / span.seconds), found)
