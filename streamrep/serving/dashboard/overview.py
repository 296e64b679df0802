"""The overview and the placements, from one reading of the store. Nothing here names a person."""

from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from streamrep.serving.figures import requests
from streamrep.serving.figures.events import SWITCH, EventCounts
from streamrep.serving.figures.series import Window
from streamrep.serving.figures.store import REWARDS, SLATES, Cell
from streamrep.serving.figures.sums import Sums, Totals, grouped
from streamrep.storage.decision_log import Record

#: The arm of the slates that no experiment made. No arm has an empty name.
NO_ARM = ""


@dataclass(slots=True)
class Reading:
    """A copy of one span of the store."""

    slates: Window
    requests: Window
    events: EventCounts
    date: float

    def include(self, other: "Reading") -> None:
        """Every shard has the same counts of requests."""
        self.slates.include(other.slates)
        for entry in reversed(other.events.entries()):
            self.events.add(entry)

    @property
    def since(self) -> float:
        return self.slates.first * self.slates.span.seconds

    @property
    def totals(self) -> Totals:
        return {
            Cell._make(key): tuple(values.sum(axis=0).tolist()) for key, values in self.slates.values.items()
        }

    @property
    def sums(self) -> Sums:
        return grouped(self.totals, lambda _: None)[None]


def of_slates(reading: Reading) -> Record:
    """The span's totals; and for the charts, each point's counts and each arm's reward for a slate."""
    window, span = reading.slates, reading.slates.span
    slates: dict[str, Any] = {}
    earned: dict[str, Any] = {}
    kinds: dict[str, Any] = {}
    for key, values in window.values.items():
        arm = (cell := Cell._make(key)).arm or NO_ARM
        if cell.measure == SLATES:
            slates[arm] = slates.get(arm, 0) + values
        elif cell.measure == REWARDS:
            earned[arm] = earned.get(arm, 0) + values[:, 1]
            kinds[str(cell.kind)] = kinds.get(str(cell.kind), 0) + values[:, 0]
    nothing = np.zeros(span.points)
    arms = [
        {"name": arm, "per_slate": _ratios(earned.get(arm, nothing), slates[arm][:, 0])}
        for arm in sorted(slates, key=lambda arm: (arm == NO_ARM, arm))
        if slates[arm][:, 1].any()  # the site's own lists have no impressions that could earn
    ]
    switches = [each.last for each in reading.events.kinds.get(SWITCH, ()) if each.last >= reading.since]
    return reading.sums.figures() | {
        "chart": {
            "since": reading.since,
            "step": span.seconds,
            "slates": sum((own[:, 0] for own in slates.values()), nothing).tolist(),
            "kinds": [{"kind": kind, "counts": kinds[kind].tolist()} for kind in sorted(kinds)],
            "arms": arms,
            "switches": switches,
        }
    }


def of_requests(reading: Reading) -> Record:
    window = reading.requests
    counts = requests.counts(window)
    chart = {"since": window.first * window.span.seconds, "step": window.span.seconds} | counts
    latencies = {"median": requests.latencies(window, 0.5), "p99": requests.latencies(window, 0.99)}
    return {name: sum(own) for name, own in counts.items()} | {"chart": chart | latencies}


def of_placements(reading: Reading, described: dict[str | None, Record]) -> list[Record]:
    """The busiest first. `described` has the settings of those that the model knows."""
    totals = {cell: sums for cell, sums in reading.totals.items() if cell.measure in (SLATES, REWARDS)}
    own = grouped(totals, lambda cell: cell.placement)
    arms = grouped(totals, lambda cell: (cell.placement, cell.experiment or "", cell.arm or NO_ARM))
    names = [name for name in dict.fromkeys([*own, *described]) if name is not None or own[name].slates]
    return [
        {"name": name, "settings": {}, "examination": []}
        | described.get(name, {})
        | own[name].figures()
        | {
            "arms": [
                {"experiment": key[1], "name": key[2]} | arms[key].figures()
                for key in sorted((key for key in arms if key[0] == name), key=lambda key: key[1:])
            ]
        }
        for name in sorted(names, key=lambda name: -own[name].slates)
    ]


def of_events(reading: Reading) -> list[Record]:
    return list(map(asdict, reading.events.entries()))


def _ratios(tops: np.ndarray, bottoms: np.ndarray) -> list[float | None]:
    return [
        top / bottom if bottom else None for top, bottom in zip(tops.tolist(), bottoms.tolist(), strict=True)
    ]
