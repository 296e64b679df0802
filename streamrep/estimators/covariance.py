"""The mean and covariance of tasks' vectors, learned a batch at a time from noisy, partial views of them.

Each batch takes one Fisher scoring step on the marginal likelihood. With n tasks and H = ΣA, the information
about Σ is taken to be H ⊗ H / n. We keep the estimate T and the noise N = nH⁻¹ − Σ of one task's view.
Neither depends on the prior Σ under which the tasks were read, so the prior may change between batches.

Up to `_FULL_SIZE` features these are whole matrices. Past it they are a diagonal plus a correction within a
few directions, and each step works in a frame of those directions and the ones that the batch points to.
"""

from dataclasses import dataclass, field
from typing import Annotated

import numpy as np

from streamrep.core.types import Matrix, Vector
from streamrep.estimators import pca
from streamrep.estimators.convergence import Trend
from streamrep.estimators.evidence import Evidence
from streamrep.estimators.pca import Prior
from streamrep.estimators.shrinkage import MeanShrinkage
from streamrep.storage.schema import FINITE, Shape

_FULL_SIZE = 160
_SPARE = 32  # directions kept beyond the rank, in which the next spike can grow
_LEAST_NOISE = 0.08  # of the usual: no direction is trusted to be measured better than this
_KEPT = 2.0  # times `enough`: however fast things move, a shorter memory would see nothing
_LEVERAGE = 8.0  # an odd task explores more than the rest, so it can weigh as much as this many
_FEW = 30  # tasks, up to which each counts as a whole one at once
_FAINT = 0.06  # of the strongest direction's variance
# A doubtful direction costs little once shrunk, so it is used well before it is reported.
_USE_MARGIN, _SEARCH_MARGIN, _REPORT_MARGIN = -1.0, 1.0, 2.0
_CLEAR = 1.2  # times the edge at which a direction is reported


@dataclass(frozen=True, slots=True)
class _Frame:
    """Orthonormal `axes` (None for all of them) of the space in which feature j has unit `scale[j]`."""

    scale: Vector
    axes: Matrix | None

    def inward(self, vectors: Matrix) -> Matrix:
        scaled = vectors / self.scale[:, None]
        return scaled if self.axes is None else self.axes.T @ scaled

    def outward(self, vectors: Matrix) -> Matrix:
        return self.scale[:, None] * (vectors if self.axes is None else self.axes @ vectors)

    def diagonal(self, values: Vector) -> Matrix:
        scaled = values / self.scale**2
        return np.diag(scaled) if self.axes is None else (self.axes.T * scaled) @ self.axes

    def rows(self, evidence: Evidence) -> Matrix:
        rows, scale = evidence.rows, self.scale
        rows = rows * scale if self.axes is None else rows @ (self.axes * scale[:, None])
        return rows if isinstance(rows, np.ndarray) else rows.toarray()


@dataclass(slots=True, eq=False)
class IncrementalCovariance:
    """T = level·I + V·excess·Vᵀ and N = diag(noise) + V·noise_excess·Vᵀ, where V is `directions`.

    `tasks` is the effective count, after forgetting. It starts with one made-up task that has the broad
    prior's spread.
    """

    prior: Prior
    mean: Annotated[Vector, Shape("dim+1"), FINITE]
    level: float
    noise: Annotated[Vector, Shape("dim+1"), FINITE]
    directions: Annotated[Matrix, Shape("dim+1", "directions"), FINITE]
    excess: Annotated[Matrix, Shape("directions", "directions"), FINITE]
    noise_excess: Annotated[Matrix, Shape("directions", "directions"), FINITE]
    trend: Trend
    tasks: float = 1.0
    squares: float = 1.0
    rows: float = 0.0
    shrinkage: MeanShrinkage = field(default_factory=MeanShrinkage)

    @classmethod
    def starting_at(cls, prior: Prior, variance: float) -> "IncrementalCovariance":
        """No evidence yet. The first batch is to be read under `prior`."""
        size, empty = len(prior.mean), np.zeros((0, 0))
        mean, noise = Prior.broad(size, prior.mean[0], variance).mean, np.full(size, variance)
        return cls(prior, mean, variance, noise, np.zeros((size, 0)), empty, empty, Trend.of(size))

    @classmethod
    def known(cls, prior: Prior) -> "IncrementalCovariance":
        """A prior that is given, and is never updated."""
        estimate = cls.starting_at(prior, 1e-12 * prior.energy() + 1e-150)
        estimate.level = 0.0
        return estimate

    def update(
        self, evidence: Evidence, keep: float, broad: float, limit: int, rng: np.random.Generator
    ) -> None:
        """Forget all but `keep` of the past, learn from a batch read under `prior`, and renew `prior`.

        `broad` is the variance of a weight about which nothing is known, and `limit` the highest rank.
        """
        prior, size = self.prior, len(self.mean)
        past = keep * self.tasks
        tasks = past + evidence.tasks + 1 - keep
        refill = (1 - keep) / (2 * broad)  # the made-up task's information is not forgotten
        self.rows = keep * self.rows + float(evidence.information.sum())
        self.squares = keep**2 * self.squares + evidence.tasks + 1 - keep
        sample = tasks**2 / self.squares  # fading weights average as well as this many equal ones
        span, measured = orthonormal(prior.factor), evidence.diagonal(evidence.information)
        features = np.r_[0.0, self.mean[1:]]
        learned = np.maximum(1 - (self.noise + prior.variance) / (2 * broad * self.tasks), 0.0) * measured
        self.shrinkage.update(evidence, features - span @ (span.T @ features), learned, prior.mean, keep)
        information = past / (self.noise + prior.variance) + measured + refill
        noise = np.maximum(tasks / information - prior.variance, 1e-3 * prior.variance)
        frame = self._frame(np.sqrt(noise + self.level), evidence, rng)

        identity = frame.diagonal(np.ones(size))
        carried, factor = frame.inward(self.directions), frame.inward(prior.factor)
        sigma = frame.diagonal(prior.variance) + factor @ factor.T
        shift = frame.inward((self.mean - prior.mean)[:, None])
        old_view = np.linalg.inv(frame.diagonal(self.noise) + carried @ self.noise_excess @ carried.T + sigma)
        old_gap = self.level * identity + carried @ self.excess @ carried.T + shift @ shift.T - sigma
        rows = frame.rows(evidence)
        gained = (rows.T * evidence.information) @ rows
        inverse = np.linalg.inv(past * old_view + gained + frame.diagonal(refill * frame.scale**4))
        # T = Σ + nH⁻¹(S + H₀(T₀ − Σ)H₀/n₀)H⁻¹ and m = μ + H⁻¹(a + H₀(m₀ − μ)), both about the prior's mean.
        score = (rows.T * evidence.score) @ rows + past * old_view @ old_gap @ old_view
        estimate = sigma + tasks * inverse @ score @ inverse
        gradient = frame.inward((evidence.gradient * frame.scale**2)[:, None])
        shift = inverse @ (gradient + past * old_view @ shift)
        self.mean = prior.mean + frame.outward(shift)[:, 0]
        probes = self.trend.probes
        watched = frame.inward(prior.variance[:, None] * probes + prior.factor @ (prior.factor.T @ probes))
        moved = frame.outward((estimate - sigma - old_gap) @ watched) / frame.scale[:, None]
        trending = self.trend.update(tasks * moved, 1 - past / tasks)
        estimate -= shift @ shift.T

        # The spikes of T, whitened by N, become the factor.
        views, view_axes = np.linalg.eigh(tasks * inverse - sigma + self.level * identity)
        view = (view_axes * np.maximum(views, 1e-3)) @ view_axes.T - self.level * identity
        metric = (view_axes * np.maximum(views, _LEAST_NOISE)) @ view_axes.T
        root = np.linalg.cholesky(metric)
        mean, unsure = self.shrinkage.apply(self.mean, tasks / sample / information, prior.factor, broad)
        doubt = frame.inward((self.mean - mean)[:, None])
        whiten = np.linalg.inv(root).T
        gap = estimate + doubt @ doubt.T - self.level * identity
        excess, axes = np.linalg.eigh(whiten.T @ gap @ whiten)
        excess, axes = excess[::-1], axes[:, ::-1]
        probes, spikes = whiten @ axes, root @ axes
        weights = np.sum(probes * (identity @ probes), axis=0)
        edge = pca.noise_edge(size, sample, _USE_MARGIN)
        if frame.axes is None:
            strict = pca.noise_edge(size, sample, _SEARCH_MARGIN)
            rank, rise = pca.split_bulk(excess, weights, (strict, edge), limit)
        else:
            rise = self._wide_rise(evidence, frame, np.hstack([span, self.directions]), past, tasks)
            rank = pca.count_spikes(excess, weights, rise, edge, limit)

        # Short tasks overstate a shift of all the eigenvalues by about size/rows. So `level` takes that much
        # less of it, and the rest, which has the shape of the noise, is dropped.
        overstated = max(1.0, size * float(evidence.information.sum()) * tasks / max(self.rows, 1.0) ** 2)
        step = max(rise / overstated, -self.level)
        self.level += step
        gap = estimate - self.level * identity - (rise - step) * weights[rank:].mean() * metric
        kept = np.eye(size) if frame.axes is None else orthonormal(spikes[:, : rank + _SPARE])
        self.directions, self.noise, self.tasks = frame.outward(kept), noise, tasks
        self.excess, self.noise_excess = kept.T @ gap @ kept, kept.T @ (view - frame.diagonal(noise)) @ kept

        strength, directions = excess[:rank] - rise * weights[:rank], frame.outward(spikes[:, :rank])
        loadings, doubtful = pca.denoise(directions, strength, frame.scale**2, sample)
        # A direction is disbelieved as far as noise alone could give it all of a task's variance.
        loadings /= np.hypot(1, edge * np.sum(directions**2, axis=0) / (size * broad))
        # Only as much of `level` is used as exceeds its standard error.
        scatter = float(np.median(noise)) * (2 / (size * sample)) ** 0.5
        variance = max(self.level - scatter, 1e-6 * broad) + doubtful + unsure
        # A direction is clear if it stands out against the noise with which it, in particular, is measured.
        report = pca.noise_edge(size, sample, _REPORT_MARGIN)
        own = np.clip(views @ (view_axes.T @ probes[:, :rank]) ** 2, 0.25, 1.0)
        clear = np.logical_and.accumulate(strength > _CLEAR * own * report)
        self.prior = Prior(mean, loadings, variance, unsure, int(clear.sum()))
        self.fade(max(trending, min(1.0, _KEPT * self.enough(broad) / tasks)))

    def full_length(self, noise: float) -> float:
        """The rewards from which a task counts as a whole one. While there are few, each does at once.

        It is their mean length, or less if they measured less, as when one of them had most rewards.
        """
        if self.tasks <= _FEW:
            return 0.0
        measured = noise * float(np.sum(1 / (self.noise + self.prior.variance)))
        return min(self.rows / self.tasks, measured)

    def enough(self, broad: float) -> float:
        """About as many tasks as it takes to see a direction at all."""
        return max(len(self.noise), 20) * max(float(np.median(self.noise)) / broad, 1.0)

    def fade(self, keep: float) -> None:
        """Trust the estimate as if it came from that share of the tasks."""
        self.tasks, self.squares, self.rows = keep * self.tasks, keep * self.squares, keep * self.rows

    def forget(self, index: int, broad: float) -> None:
        """Make one entry as unknown as one that no task has touched."""
        prior, self.noise[index] = self.prior, 2 * broad * self.tasks
        self.mean[index] = self.directions[index] = prior.mean[index] = prior.factor[index] = 0.0
        unsure = max(float(np.mean(prior.mean[1:] ** 2 + prior.unsure[1:])), float(prior.unsure[1:].max()))
        prior.variance[index] += unsure - prior.unsure[index]
        prior.unsure[index] = unsure

    def subspace(self) -> Matrix:
        """Columns that span the directions, among the features, in which tasks clearly differ."""
        prior, size = self.prior, len(self.mean)
        noise = self.noise[1:] + self.level
        factor = prior.factor[1:, : prior.clear]
        # Tasks that each measure a spread as wide as the factor's, in every direction, fill the space.
        resolved = self.level > 0.5 * np.median(noise) and self.tasks > 2 * size
        if resolved and size <= _FULL_SIZE and self.level > 0.2 * np.sum(factor**2, axis=0).max(initial=0.0):
            return np.asarray(np.linalg.cholesky(factor @ factor.T + np.diag(prior.variance[1:])), float)
        _, values, axes = np.linalg.svd(factor / np.sqrt(noise)[:, None], full_matrices=False)
        # A direction that lies along the offset leaves only noise among the features.
        whole = prior.factor[:, : prior.clear] / np.sqrt(self.noise + self.level)[:, None]
        least = np.linalg.eigvalsh(whole.T @ whole).min(initial=pca.noise_edge(size, self.tasks, 0.0))
        return _without_flukes(factor @ axes[values**2 > 0.25 * least].T, self.tasks)

    def _frame(self, scale: Vector, evidence: Evidence, rng: np.random.Generator) -> _Frame:
        if len(scale) <= _FULL_SIZE:
            return _Frame(scale, None)
        column = scale[:, None]
        known = self.directions / column
        probes = np.hstack([known, rng.standard_normal((len(scale), _SPARE))])
        pointed = column * evidence.times(evidence.score, column * probes)
        pointed[:, -_SPARE:] = column * evidence.times(evidence.score, column * pointed[:, -_SPARE:])
        means = np.column_stack([(self.mean - self.prior.mean) / scale, evidence.gradient * scale])
        offset = np.eye(len(scale), 1)
        parts = [offset, self.prior.factor / column, known, pointed, means]
        return _Frame(scale, orthonormal(np.hstack(parts)))

    def _wide_rise(self, evidence: Evidence, frame: _Frame, span: Matrix, past: float, tasks: float) -> float:
        """The change of `level` that the batch asks for, from the score's trace outside `span`."""
        scale = frame.scale
        inside = evidence.rows @ (scale[:, None] * orthonormal(span / scale[:, None]))
        trace = evidence.diagonal(evidence.score) @ scale**2 - evidence.score @ np.sum(inside**2, axis=1)
        trace /= 1 - inside.shape[1] / len(scale)
        carry = (1 - past / tasks) * np.sum((self.prior.variance - self.level) / scale**2)
        return float((trace / tasks + carry) / np.sum(1 / scale**2))


def orthonormal(vectors: Matrix) -> Matrix:
    """An orthonormal basis of the span of the columns."""
    unit = vectors / np.maximum(np.sqrt(np.sum(vectors**2, axis=0)), 1e-150)
    values, axes = np.linalg.eigh(unit.T @ unit)
    basis: Matrix = unit @ (axes[:, values > 1e-7] / np.sqrt(values[values > 1e-7]))
    return basis


def _without_flukes(factor: Matrix, tasks: float) -> Matrix:
    """Leave out faint directions that one odd task could account for."""
    axes, sizes, _ = np.linalg.svd(factor, full_matrices=False)
    fluke = min(_LEVERAGE * np.sum(sizes**2) / tasks, _FAINT * sizes.max(initial=0.0) ** 2)
    return np.asarray((axes * sizes)[:, sizes**2 > fluke], float)
