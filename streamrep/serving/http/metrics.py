"""Prometheus's metrics, and the counts of requests on their way to the store of figures."""

import asyncio
from collections.abc import Iterator
from contextlib import suppress

from prometheus_client import CollectorRegistry, Histogram, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from streamrep.serving.commands.experiments import MODEL, Results
from streamrep.serving.commands.monitoring import CountRequests, Pulse
from streamrep.serving.figures.requests import RESULTS, keyed
from streamrep.serving.figures.sums import grouped
from streamrep.serving.http.service import Service
from streamrep.storage.decision_log import Record

_PERIOD = 2.0
_BOUNDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10)
_GAUGES = {"pending", "tasks", "rank", "representations", "noise"}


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
        ProcessCollector(pid=lambda: service.pid, registry=self._registry)
        ProcessCollector("streamrep_http", registry=self._registry)
        self._registry.register(self)
        self._latencies: list[float] = []
        #: The model's latest `Pulse`.
        self.pulse: Record = {}

    def record(self, operation: str | None, status: int, seconds: float) -> None:
        """Count a request. The dashboard's own, and others that are no operation, are not traffic."""
        if (timer := self._timers.get(labels := (operation or "other", status))) is None:
            timer = self._timers[labels] = self._seconds.labels(*labels)
        timer.observe(seconds)
        if operation is None:
            return
        if labels != ("batch", 200):  # its entries are counted, each by itself
            self._service.statuses[status] += 1
        if status < 400:
            self._latencies.append(seconds)

    async def watch(self) -> None:
        """The pulse also applies the timeouts while no request comes."""
        while True:
            await asyncio.sleep(_PERIOD)
            await self.refresh()

    async def refresh(self) -> None:
        counts, self._latencies = keyed(self._service.statuses, self._latencies), []
        self._service.statuses.clear()
        counting = [CountRequests.of(counts)] if any(counts.values()) else []
        *_, answer = await self._service.submit([*counting, Pulse.of()])
        self.pulse = await self._service.settled(answer)

    async def metrics(self) -> bytes:
        """A model that is behind or stuck gives its last figures, since it is then that they are wanted."""
        if not self._service.behind:
            with suppress(TimeoutError):
                await asyncio.wait_for(self.refresh(), _PERIOD)
        return generate_latest(self._registry)

    def collect(self) -> Iterator[Metric]:
        yield GaugeMetricFamily(
            "streamrep_waiting", "Requests taken and not answered.", self._service.waiting
        )
        if not self.pulse:
            return
        yield from self.pulse.get("queue", ())
        for name, value in self.pulse["stats"].items():
            if value is not None:
                family = GaugeMetricFamily if name in _GAUGES else CounterMetricFamily
                yield family(f"streamrep_{name}", f"`{name}` of the model's stats.", value)
        yield GaugeMetricFamily(
            "streamrep_damaged_records", "Users' records that are set aside.", self.pulse["damaged"]
        )
        requests = CounterMetricFamily("streamrep_requests", "With each entry of a batch.", labels=["result"])
        for result in RESULTS:
            requests.add_metric([result], self.pulse["requests"].get(("result", result), (0, 0))[0])
        yield requests
        yield from _of_slates(self.pulse["results"])
        yield from _of_experiment(self.pulse["results"])


def _of_slates(results: Results) -> Iterator[Metric]:
    """A slate that no experiment made counts under the arm `model`."""
    slates = CounterMetricFamily("streamrep_slates", "Slates served.", labels=["arm"])
    earned = GaugeMetricFamily("streamrep_earned", "Their rewards, which may be negative.", labels=["arm"])
    arms = grouped(results.totals, lambda cell: cell.arm or MODEL)
    for arm in dict.fromkeys(
        [MODEL, *arms, *(arm.name for each in results.experiments for arm in each.arms)]
    ):
        slates.add_metric([arm], arms[arm].slates)
        earned.add_metric([arm], arms[arm].earned)
    labels = ["placement", "arm"]
    impressions = CounterMetricFamily("streamrep_impressions", "Items shown.", labels=labels)
    rewards = CounterMetricFamily("streamrep_slate_rewards", "Rewards for slates.", labels=[*labels, "kind"])
    for where, sums in grouped(
        results.totals, lambda cell: (cell.placement or "", cell.arm or MODEL)
    ).items():
        impressions.add_metric(where, sums.impressions)
        for kind, (count, _) in sums.kinds.items():
            rewards.add_metric([*where, kind], count)
    yield from (slates, earned, impressions, rewards)


def _of_experiment(results: Results) -> Iterator[Metric]:
    """Of the running experiment's last arm."""
    for found in (each for each in results.reports() if each["ended"] is None):
        yield GaugeMetricFamily(
            "streamrep_arm_mismatch", "1 if the arms' sizes are wrong.", found["mismatch"]
        )
        if relative := (found["per_slate"] or found["arms"][-1]["outcome"])["relative"]:
            lift = GaugeMetricFamily("streamrep_lift", "The relative lift and its interval.", labels=["end"])
            for end, value in relative.items():
                lift.add_metric([end], value)
            yield lift
