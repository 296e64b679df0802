"""Traffic, latency and reward: as Prometheus metrics, and over time for the dashboard."""

import asyncio
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field

from prometheus_client import CollectorRegistry, Histogram, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from river.stats import RollingQuantile

from streamrep.ledger.clock import SteadyClock
from streamrep.serving.commands.monitoring import Pulse
from streamrep.serving.http.request_queue import Service
from streamrep.storage.decision_log import Record

#: Each span that the dashboard offers, and the seconds in one of its points.
SPANS = {"minutes": 2, "hour": 30, "day": 720}

_POINTS = 120
_LATENCIES = 500
_BOUNDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10)
_ARMS = ("model", "bestsellers")
_GAUGES = {"pending", "tasks", "rank", "representations", "noise"}


@dataclass(slots=True)
class Point:
    """What happened in the `seconds` up to `time`. A latency, in seconds, is the worst reading in them."""

    time: float = 0.0
    seconds: float = 0.0
    answered: int = 0
    refused: int = 0
    failed: int = 0
    median: float | None = None
    p99: float | None = None
    requests: list[float] = field(default_factory=lambda: [0, 0])
    rewards: list[float] = field(default_factory=lambda: [0, 0])

    def extend(self, later: "Point") -> None:
        self.time, self.seconds = later.time, self.seconds + later.seconds
        self.answered, self.refused = self.answered + later.answered, self.refused + later.refused
        self.failed += later.failed
        if later.median is not None and later.p99 is not None:
            self.median, self.p99 = max(self.median or 0, later.median), max(self.p99 or 0, later.p99)
        for arm in range(len(_ARMS)):
            self.requests[arm] += later.requests[arm]
            self.rewards[arm] += later.rewards[arm]


class Monitor:
    """It is used from the event loop alone."""

    def __init__(self, service: Service) -> None:
        self._service, self._registry = service, CollectorRegistry()
        self._seconds = Histogram(
            "streamrep_request_seconds",
            "The time to answer a request, its wait for the disk included.",
            ["operation", "status"],
            buckets=_BOUNDS,
            registry=self._registry,
        )
        self._timers: dict[tuple[str, int], Histogram] = {}
        ProcessCollector(registry=self._registry)
        self._registry.register(self)
        self._median, self._p99 = (RollingQuantile(q, _LATENCIES) for q in (0.5, 0.99))
        self._clock = SteadyClock()
        self._point = Point(self._clock.read(0.0)[0])
        self._spans = {name: deque[Point](maxlen=_POINTS) for name in SPANS}
        #: The model's latest `Pulse`.
        self.pulse: Record = {}

    def record(self, operation: str | None, status: int, seconds: float) -> None:
        """Count a request. The dashboard's own, and others that are no operation, are not traffic."""
        if (timer := self._timers.get(labels := (operation or "other", status))) is None:
            timer = self._timers[labels] = self._seconds.labels(*labels)
        timer.observe(seconds)
        if operation is None:
            return
        if status < 400:
            self._point.answered += 1
            self._median.update(seconds)
            self._p99.update(seconds)
        elif status < 500:
            self._point.refused += 1
        else:
            self._point.failed += 1

    async def watch(self, service: Service) -> None:
        """Add a point every two seconds. The pulse also applies the timeouts while no request comes."""
        while True:
            await asyncio.sleep(min(SPANS.values()))
            await self.refresh()
            point, self._point = self._point, Point(self._clock.read(0.0)[0])
            point.time, point.seconds = self._point.time, max(self._point.time - point.time, 0.001)
            if point.answered:
                point.median, point.p99 = self._median.get(), self._p99.get()
            for name, points in self._spans.items():
                if not points or points[-1].seconds >= SPANS[name] - 1:
                    points.append(Point())
                points[-1].extend(point)

    async def refresh(self) -> None:
        pulse = await self._service.settled((await self._service.submit([Pulse()]))[0])
        for name in ("requests", "rewards"):
            for arm, (before, now) in enumerate(zip(self.pulse.get(name, (0, 0)), pulse[name], strict=True)):
                getattr(self._point, name)[arm] += now - before
        self.pulse = pulse

    @property
    def latest(self) -> Point | None:
        points = self._spans["minutes"]
        return points[-1] if points else None

    def timeline(self, span: str) -> list[Point]:
        return list(self._spans[span])

    async def metrics(self) -> bytes:
        """A service that is behind gives the model's last figures, since it is then that they are wanted."""
        if not self._service.behind:
            await self.refresh()
        return generate_latest(self._registry)

    def collect(self) -> Iterator[Metric]:
        for collect in self._service.collectors:
            yield from collect()
        yield GaugeMetricFamily(
            "streamrep_waiting", "Requests taken and not answered.", self._service.waiting
        )
        for name, value in self.pulse.get("stats", {}).items():
            if value is not None:
                family = GaugeMetricFamily if name in _GAUGES else CounterMetricFamily
                yield family(f"streamrep_{name}", f"`{name}` of the model's stats.", value)
        if not self.pulse:
            return
        yield GaugeMetricFamily(
            "streamrep_damaged_records", "Users' records that are set aside.", self.pulse["damaged"]
        )
        slates = CounterMetricFamily("streamrep_slates", "Slates served since the start.", labels=["arm"])
        earned = GaugeMetricFamily(
            "streamrep_earned", "Their rewards, which may be negative.", labels=["arm"]
        )
        for arm, name in enumerate(_ARMS):
            slates.add_metric([name], self.pulse["requests"][arm])
            earned.add_metric([name], self.pulse["rewards"][arm])
        yield from (slates, earned)
        if self.pulse["holdout"] and (relative := self.pulse["holdout"]["relative"]):
            lift = GaugeMetricFamily("streamrep_lift", "The relative lift and its interval.", labels=["end"])
            for end, value in relative.items():
                lift.add_metric([end], value)
            yield lift
