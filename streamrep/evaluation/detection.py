"""Score a run's alarms against the true switches."""

import bisect
import statistics
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from streamrep.evaluation.loop import Sighting


@dataclass(slots=True)
class Detection:
    """How many `true` switches there were, the delay of each one found, and the `extra` alarms."""

    true: int = 0
    delays: list[int] = field(default_factory=list)
    extra: int = 0

    @property
    def found(self) -> int:
        return len(self.delays)

    def summary(self) -> dict[str, float | None]:
        return {
            "true": self.true,
            "found": self.found,
            "median_delay": statistics.median(self.delays) if self.delays else None,
            "max_delay": max(self.delays, default=None),
            "extra": self.extra,
        }


def total(detections: Iterable[Detection]) -> Detection:
    parts = list(detections)
    delays = [delay for part in parts for delay in part.delays]
    return Detection(sum(part.true for part in parts), delays, sum(part.extra for part in parts))


def score_representation_switches(
    sightings: Iterable[Sighting], switches: Sequence[int], grows: bool = False
) -> Detection:
    """A switch is found by the first alarm before the next one. Delay 1 is an alarm in its first task.

    Where the subspace only `grows`, growth is the right alarm, and every switch alarm is an extra one.
    """
    wanted = "representation_growth" if grows else "representation_switch"
    delays: dict[int, int] = {}
    extra = 0
    for sighting in sightings:
        latest = bisect.bisect_right(switches, sighting.number) - 1
        if sighting.event.kind == wanted and latest >= 0 and latest not in delays:
            delays[latest] = sighting.number - switches[latest] + 1
        elif sighting.event.kind == "representation_switch":
            extra += 1
    return Detection(len(switches), list(delays.values()), extra)


def score_task_switches(
    sightings: Iterable[Sighting], hidden: Iterable[int], counted: Iterable[int] | None = None
) -> Detection:
    """`hidden` lists the tasks that began unannounced. Delay 1 is an alarm at a task's first reward.

    Only the `counted` ones are scored, by default all. Catching one of the others is not an extra alarm.
    """
    switches = set(hidden)
    scored = switches if counted is None else set(counted)
    delays: dict[int, int] = {}
    extra = 0
    for sighting in sightings:
        if sighting.event.kind != "task_switch":
            continue
        if sighting.number in switches and sighting.number not in delays:
            delays[sighting.number] = sighting.round
        else:
            extra += 1
    return Detection(len(scored), [delay for number, delay in delays.items() if number in scored], extra)
