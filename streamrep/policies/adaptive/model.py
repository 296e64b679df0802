"""What all tasks share: the units, the mixture of representations, and the refit that renews them."""

from dataclasses import dataclass, field, replace
from typing import Annotated, Any

import numpy as np

from streamrep.core.errors import InputError
from streamrep.core.records import Representation
from streamrep.core.types import Matrix, Vector
from streamrep.detectors import cusum
from streamrep.estimators import scales
from streamrep.estimators.covariance import IncrementalCovariance
from streamrep.estimators.pca import MAX_RANK, Prior
from streamrep.estimators.prior_table import UNSURE, tabulate
from streamrep.policies.adaptive import buffers
from streamrep.policies.adaptive.buffers import COMPONENTS, COUNTS, SCALES, SHARED, SQUARES, WORK
from streamrep.policies.adaptive.component import Component
from streamrep.policies.adaptive.shared_statistics import LOG_HAZARD, believe
from streamrep.policies.adaptive.stored_buffers import SavedBuffer
from streamrep.storage.schema import As, Scope, require, transient

#: Rewards from which the noise is first estimated.
_WARM_UP = 16
#: A task contributes each reward just after a change, one more at a time for every `_BATCH_GROWTH` since.
_BATCH_SIZE, _BATCH_GROWTH = 32, 400
#: Rewards between refits at most, since one costs about two hundred steps. Until then they are this share
#: of those since the last change; or the second share while tasks are only known to share a mean, until
#: there are so many rewards for each feature.
_REFIT_EVERY, _REFIT_SHARE, _POOLED_SHARE, _POOLED = 3_000, 1 / 10, 1 / 30, 128
#: Tasks over which the shares and the horizon are averaged, and rewards for the residuals and the scales.
_RECENT_TASKS, _RECENT_RESIDUALS, _RECENT_ACTIONS = 200.0, 20_000, 10_000
#: A representation that takes over starts with the share of this many tasks.
_HEAD_START = 20.0
#: One with fewer tasks than this is not worth keeping through a change of units.
_ESTABLISHED = 16
#: One is vague while this share of its variance is outside its subspace. Unless it is, it is young for this
#: many tasks, and two more for each direction.
_VAGUE, _YOUTH = 0.25, 8
#: A quiet run of this many rewards, times the noise's kurtosis, shows that their units have shrunk.
_QUIET_RUN = 40
#: The noise's standard deviation is at least this share of the rewards' range.
_LEAST_NOISE = 1e-4
#: Doubt about a mean is worth exploring where it is over this multiple of the least that any feature has.
_USUAL_DOUBT = 1.6
#: The broad variance is at least this share of σ², and half of σ² until each feature has so many rewards.
_LEAST_BROAD, _RESOLVED = 0.01, 16
#: What a shard takes over of the lead's record.
_ADOPTED = "regime catch_all young batch_size actions histogram drifts mass log_odds"


@dataclass(slots=True, eq=False)
class Model:
    """Kernels see `components[i]` as number i + 1, through `workspace`, which `install` derives.

    Attributes:
        mode: `shared` learns everything, `independent` only the units, and `known` nothing.
        broad: The variance of a weight about which nothing is known.
        pinned: The features' scales are given, and not measured.
        traffic: Recent rewards, and tasks begun.
        mean_age: The mean round of its task in which a recent reward came.
        settled: The reward count at the last change of regime, and at the last refit.
        version: Counts the changes that tasks' histories must follow: fresh starts, and forgotten features.
    """

    mode: str
    buffer: Annotated[Vector, As(SavedBuffer)]
    rng: np.random.Generator
    components: list[Component] = field(default_factory=list)
    noise: scales.NoiseScale = field(default_factory=scales.NoiseScale)
    broad: float = 1.0
    pinned: bool = False
    founded: int = 0
    traffic: tuple[float, float] = (0.0, 0.0)
    mean_age: float = 0.0
    settled: tuple[int, int] = (0, 0)
    workspace: Any = transient()
    version: int = transient(0)

    @classmethod
    def new(cls, dim: int, mode: str, threshold: float, rng: np.random.Generator) -> "Model":
        model = cls(mode, np.zeros(SHARED.itemsize // 8 + 3 * (dim + 1)), rng)
        shared = model.shared
        shared["size"], shared["first"], shared["threshold"] = dim + 1, mode != "shared", threshold
        shared["position"] = rng.integers(2**62)
        model.features[SCALES] = 1.0
        model.restart()
        return model

    def after_loading(self, scope: Scope) -> None:
        """The other sizes in `shared` are derived afresh by `install`, before any kernel reads them."""
        shared, count = self.shared, len(self.components)
        require(self.mode in ("shared", "independent", "known"), "its mode is unknown")
        require(0 < count < COMPONENTS, f"it must have 1 to {COMPONENTS - 1} representations")
        require(shared["first"] == (self.mode != "shared"), "its first component does not fit its mode")
        require(0 <= shared["catch_all"] <= count, "its catch-all is not one of its components")
        counts = shared["rewards"], shared["batch_size"], *self.settled
        require(all(0 <= count < 2**62 for count in counts), "a count is out of range")

    @property
    def shared(self) -> Any:
        return buffers.record(self.buffer, SHARED)

    @property
    def features(self) -> Matrix:
        return self.buffer[SHARED.itemsize // 8 :].reshape(3, -1)

    @property
    def dominant(self) -> int:
        """The number of the component that most recent tasks follow."""
        return 1 + int(self.shared["mass"][1 : 1 + len(self.components)].argmax())

    @property
    def current(self) -> Component:
        return self.components[self.dominant - 1]

    def table(self, rows: int) -> Matrix:
        """The latest draw, and the rows of its bonus."""
        return np.ndarray(
            (rows, (len(self.buffer) - SHARED.itemsize // 8) // 3), float, self.workspace, WORK.itemsize
        )

    def restart(self) -> None:
        """Learn the units of reward afresh. Established representations are kept, in case they return."""
        shared = self.shared
        self.components = [one for one in self.components if one.estimate.tasks > _ESTABLISHED]
        for component in self.components:
            component.batch.clear()
        for name in ("rewards", "batch_size", "moments", "noise_sums", "histogram", "due"):
            shared[name] = 0
        shared["range"], self.settled = scales.empty_range(), (0, 0)
        shared["restarts"] += 1
        self.version += 1
        estimate = IncrementalCovariance.starting_at(self.broad_prior(0.0), self.broad)
        self.hand_over(self.add_component(estimate), young=True)
        self.install()

    def add_component(self, estimate: IncrementalCovariance) -> int:
        """Return its number. If the mixture is full, it replaces the least used."""
        self.founded += 1
        component, mass = Component(self.founded, estimate), self.shared["mass"]
        if len(self.components) < COMPONENTS - 1:
            self.components.append(component)
            return len(self.components)
        index = min(range(COMPONENTS - 1), key=lambda i: (round(mass[i + 1]), self.components[i].used))
        self.components[index], mass[index + 1] = component, 0.0
        return index + 1

    def hand_over(self, c: int, young: bool) -> None:
        """From now on, expect every task to follow that component."""
        self.shared["mass"] = _HEAD_START * (np.arange(COMPONENTS) == c)
        self.new_regime(c, young)

    def new_regime(self, c: int, young: bool) -> None:
        shared = self.shared
        shared["regime"] += 1
        shared["log_odds"], shared["catch_all"], shared["young"] = LOG_HAZARD, c * young, young
        self.components[c - 1].used = int(shared["regime"])
        if young:
            self.components[c - 1].age = 0.0
            self.settled = int(shared["rewards"]), self.settled[1]
            shared["due"] = shared["rewards"] + 1

    def broad_prior(self, offset: float | None = None) -> Prior:
        """About the current mean; or, given an offset, about zero."""
        prior = Prior.broad(self.features.shape[1], offset or 0.0, self.broad)
        return replace(prior, mean=self.current.estimate.prior.mean) if offset is None else prior

    def refit(self) -> None:
        """Learn from what tasks have handed in since the last time, and set when to do so next."""
        shared = self.shared
        rewards, seen = int(shared["rewards"]), shared["range"]
        width = float(seen[scales.HIGH] - seen[scales.LOW])
        if self.mode == "known":
            shared["batch_size"] = _BATCH_SIZE
        elif shared["batch_size"] == 0:
            self._warm_up(rewards, width)
        else:
            self._learn(rewards, width)
        if not self.pinned:
            self._rescale()
        fade = min(1.0, _RECENT_TASKS / max(shared["mass"].sum(), 1.0))
        shared["mass"], shared["faded"] = fade * shared["mass"], shared["faded"] + np.log(fade)
        shared["histogram"] *= min(1.0, _RECENT_RESIDUALS / max(shared["histogram"].sum(), 1.0))
        shared["drifts"] = cusum.drifts_for(shared["histogram"])
        shared["range"][scales.LONG_QUIET] = _QUIET_RUN * self.noise.kurtosis
        self._measure_horizon(rewards - self.settled[1])
        self.settled = self.settled[0], rewards
        pooled = rewards < _POOLED * shared["size"] and not self.current.estimate.prior.clear
        share = _POOLED_SHARE if pooled else _REFIT_SHARE
        least = 1 + (int(shared["size"]) // 64 if shared["batch_size"] else 0)
        shared["due"] = rewards + min(max(int(share * (rewards - self.settled[0])), least), _REFIT_EVERY)
        self.install()

    def _measure_horizon(self, new: int) -> None:
        """Rewards for each task begun, or twice their mean age if that is less: many may begin at once."""
        shared, (rewards, begun) = self.shared, self.traffic
        keep = min(1.0, _RECENT_TASKS / max(begun, 1.0))
        self.traffic = keep * rewards + new, keep * begun + float(shared["begun"])
        known = keep * rewards * (self.mean_age > 0)
        self.mean_age = (known * self.mean_age + float(shared["ages"])) / max(known + new, 1.0)
        shared["horizon"] = min(self.traffic[0] / max(self.traffic[1], 1.0), 2 * self.mean_age)
        shared["begun"] = shared["ages"] = 0.0

    def _warm_up(self, rewards: int, width: float) -> None:
        """Until there is more to go on, half of the rewards' variance is noise and half is signal."""
        shared = self.shared
        mean, squares = shared["moments"].tolist()
        variance = max(squares / max(rewards - 1, 1), width**2 / 200, 1e-150) if width > 0 else 1.0
        self.broad, self.noise = variance / 2, scales.NoiseScale(variance / 2)
        self.current.estimate = IncrementalCovariance.starting_at(self.broad_prior(mean), self.broad)
        shared["batch_size"] = rewards >= _WARM_UP and width > 0

    def _learn(self, rewards: int, width: float) -> None:
        shared = self.shared
        for component in (one for one in self.components if one.batch):
            limit, estimate = MAX_RANK * (self.mode == "shared"), component.estimate
            component.learn(self.features[SCALES], self.broad, limit, self.rng)
            if self.mode == "independent":
                estimate.prior = Prior.broad(len(estimate.mean), estimate.mean[0], estimate.prior.energy())
        self.noise.update(shared["noise_sums"], floor=max((_LEAST_NOISE * width) ** 2, 1e-150))
        # Few rewards cannot show that the tasks' variance is far below the noise.
        resolution = max(1 / (1 + rewards / (_RESOLVED * shared["size"])), _LEAST_BROAD)
        self.broad = max(self.current.estimate.prior.energy(), resolution * self.noise.variance)
        shared["noise_sums"] = 0.0
        shared["batch_size"] = min(1 + (rewards - self.settled[0]) // _BATCH_GROWTH, _BATCH_SIZE)
        self._mature()

    def _mature(self) -> None:
        """A young or vague representation is the catch-all: it learns from the outliers too."""
        shared = self.shared
        c = int(shared["catch_all"]) if shared["young"] else self.dominant
        component = self.components[c - 1]
        prior = component.estimate.prior
        vague = prior.variance[1:].mean() > _VAGUE * prior.energy()
        shared["young"] *= component.age < (_RECENT_TASKS if vague else _YOUTH + 2 * prior.factor.shape[1])
        shared["catch_all"] = c if vague or shared["young"] else 0

    def _rescale(self) -> None:
        squares, counts, divisors = self.features[[SQUARES, COUNTS, SCALES], 1:]
        actions = float(self.shared["actions"])
        self.features[SCALES, 1:] = scales.feature_scales(squares, counts, actions, divisors)
        if actions > _RECENT_ACTIONS:
            self.features[:SCALES] *= 0.5
            self.shared["actions"] *= 0.5

    def adopt(self, lead: "Model") -> None:
        """Take over what another shard has learned, and keep this one's generator, counts and range."""
        shared, theirs = self.shared, lead.shared
        if theirs["size"] != shared["size"] or lead.mode != self.mode:
            raise InputError("model: it is of another dimension or policy than this agent")
        if theirs["batch_size"] == 0:
            return
        for name in _ADOPTED.split():
            shared[name] = theirs[name]
        self.features[:] = lead.features
        self.components, self.founded = lead.components, lead.founded
        self.noise, self.broad, self.pinned = lead.noise, lead.broad, lead.pinned
        self.install()

    def forget(self, feature: int) -> None:
        """Treat a feature as never seen. Contributions that speak of it are learned first."""
        if any(at is None or feature + 1 in at for one in self.components for at, _, _ in one.batch):
            self.refit()
        for component in self.components if self.mode == "shared" else ():
            component.estimate.forget(feature + 1, self.broad)
        self.version += 1
        self.install()

    def install(self) -> None:
        """Lay the priors out for the kernels. Every task's filters are then stale."""
        shared = self.shared
        priors = [self.broad_prior(), *(component.estimate.prior for component in self.components)]
        ranks, size = [prior.factor.shape[1] for prior in priors], int(shared["size"])
        shared["components"], shared["rank"][: len(ranks)] = len(ranks), ranks
        shared["top_rank"], shared["noise"] = max(ranks), self.noise.variance
        start, end = buffers.starts_of(self.buffer)[2:]
        self.workspace = buffers.renewed(self.workspace, self.buffer)
        self.workspace[start - size + 1 : start].view(np.int64)[:] = np.arange(size - 1)
        tables = self.workspace[start:end].reshape(len(priors), -1, size)
        for prior, table in zip(priors, tables, strict=True):
            tabulate(prior, self.features[SCALES], table)
        if self.mode == "shared":
            tables[:, UNSURE, 1:] = self._optimism() / self.features[SCALES, 1:]
        for component in self.components:
            component.full_length = component.estimate.full_length(self.noise.variance)
        believe(self.buffer, self.workspace)

    def _optimism(self) -> Vector:
        """The spread with which each feature is explored for later tasks' sake.

        It has two parts: the doubt about its mean, as far as that is more than is usual; and, for
        one that has never been tried, a share of the rewards' range that grows until it is.
        """
        counts, seen = self.features[COUNTS, 1:], self.shared["range"]
        doubt = self.current.estimate.prior.unsure[1:]
        untried = max(seen[scales.HIGH] - seen[scales.LOW], 0.0) / 4 * (counts == 0)
        neglect = np.log(np.maximum(self.shared["actions"] / len(counts), 1.0))
        spread: Vector = np.sqrt(np.maximum(doubt - _USUAL_DOUBT * doubt.min(), 0.0) + neglect * untried**2)
        return spread

    def representation(self) -> Representation:
        estimate, divisors = self.current.estimate, self.features[SCALES, 1:]
        basis = np.linalg.svd(estimate.subspace() / divisors[:, None], full_matrices=False)[0]
        # Fix each column's sign, so that a direction does not flip from one look to the next.
        signs = np.sign(basis[np.abs(basis).argmax(axis=0), np.arange(basis.shape[1])])
        return Representation(basis * signs, estimate.prior.mean[1:] / divisors)
