"""Prometheus's metrics, and the counts of requests on their way to the store of figures."""

import asyncio
import math
from collections import defaultdict
from collections.abc import Iterator

import numpy as np
from prometheus_client import CollectorRegistry, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.utils import floatToGoString

from streamrep.core.types import Vector
from streamrep.serving.commands.experiments import MODEL, Results
from streamrep.serving.commands.monitoring import CountRequests, Pulse
from streamrep.serving.figures.requests import RESULTS, keyed
from streamrep.serving.figures.sums import grouped
from streamrep.serving.http.request_queue import Service
from streamrep.storage.decision_log import Record

_PERIOD = 2.0
_BOUNDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10, math.inf)
_GAUGES = {"pending", "tasks", "rank", "representations", "noise"}


class Monitor:
    """It is used from the event loop alone."""

    def __init__(self, service: Service) -> None:
        self._service, self._registry = service, CollectorRegistry()
        #: By operation and status: the seconds of the latest requests, and the others' buckets, then sum.
        self._seconds = defaultdict[tuple[str | None, int], list[float]](list)
        self._histograms = defaultdict[tuple[str, str], Vector](lambda: np.zeros(len(_BOUNDS) + 1))
        self._latencies: list[float] = []
        #: The model's latest `Pulse`.
        self.pulse: Record = {}
        ProcessCollector(registry=self._registry)
        self._registry.register(self)

    def record(self, operation: str | None, status: int, seconds: float) -> None:
        self._seconds[operation, status].append(seconds)

    def _count_requests(self) -> None:
        """The dashboard's own requests, and others that are no operation, are not traffic."""
        for (operation, status), seconds in self._seconds.items():
            buckets = np.sort(seconds).searchsorted(_BOUNDS, "right")
            self._histograms[operation or "other", str(status)] += [*buckets, sum(seconds)]
            if operation is None:
                continue
            if (operation, status) != ("batch", 200):  # its entries are counted, each by itself
                self._service.statuses[status] += len(seconds)
            if status < 400:
                self._latencies += seconds
        self._seconds.clear()

    async def watch(self, service: Service) -> None:
        """The pulse also applies the timeouts while no request comes."""
        while True:
            await asyncio.sleep(_PERIOD)
            await self.refresh()

    async def refresh(self) -> None:
        self._count_requests()
        counts, self._latencies = keyed(self._service.statuses, self._latencies), []
        self._service.statuses.clear()
        counting = [CountRequests.of(counts)] if any(counts.values()) else []
        *_, answer = await self._service.submit([*counting, Pulse.of()])
        self.pulse = await self._service.settled(answer)

    async def metrics(self) -> bytes:
        """A service that is behind gives the model's last figures, since it is then that they are wanted."""
        if not self._service.behind:
            await self.refresh()
        return generate_latest(self._registry)

    def collect(self) -> Iterator[Metric]:
        self._count_requests()
        about = "The time to answer a request, its wait for the disk included."
        seconds = HistogramMetricFamily("streamrep_request_seconds", about, labels=["operation", "status"])
        for labels, (*buckets, total) in self._histograms.items():
            seconds.add_metric(labels, list(zip(map(floatToGoString, _BOUNDS), buckets, strict=True)), total)
        yield seconds
        for collect in self._service.collectors:
            yield from collect()
        yield GaugeMetricFamily(
            "streamrep_waiting", "Requests taken and not answered.", self._service.waiting
        )
        if not self.pulse:
            return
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
