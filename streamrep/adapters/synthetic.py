"""Seeded, lazy streams with a known truth. docs/research/scenarios.md describes each."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from streamrep.core.errors import InputError
from streamrep.core.inputs import MAX_CANDIDATES, MAX_DIM
from streamrep.core.settings import Settings
from streamrep.core.types import Matrix, Vector
from streamrep.evaluation.loop import Visit

_VISIT_CELLS = 2_000_000  # a long task comes in several visits, so that memory stays flat
_HIDING = ("triangular", "squares")


class Scenario(Settings):
    """A family of streams: θ = λBw, with B a random orthonormal basis and w on the unit sphere.

    For another family, subclass it, add any settings as fields, and override the `draw_` methods.

    Attributes:
        ranks: The rank of each representation; where the subspace grows, of each stage.
        order: `blocks` gives the representations equal blocks in turn and `mixed` draws one for each task.
            The rest grow one subspace by stages of `stage` tasks, with w drawn as in the BARON paper's text
            (`triangular`), as its authors ran it (`squares`), or with no adversary (`benign`).
        blocks: How many blocks; by default one for each representation.
        norms: The range of λ.
        candidates: How many fresh candidates each round offers; None for the unit ball.
        entry_variance: Candidates have normal entries of this variance; None for unit-norm candidates.
        open_tasks: How many named tasks interleave; None for one unnamed task after another.
        announce: Whether `end_task` is called at each boundary.
        outliers: The share of tasks that point in any direction at all.
        shared_mean: The norm of one vector, in a random direction, that is added to every task's θ.
    """

    dim: int = Field(ge=1, le=MAX_DIM)
    ranks: tuple[int, ...] = Field(min_length=1)
    tasks: int = Field(ge=1, le=10_000_000)
    rounds: int = Field(ge=1)
    noise: float = Field(ge=0, le=1e6)
    order: Literal["blocks", "mixed", "triangular", "squares", "benign"] = "blocks"
    blocks: int | None = Field(default=None, ge=1)
    stage: int = Field(default=500, ge=1)
    norms: tuple[float, float] = (0.8, 1.0)
    candidates: int | None = Field(default=None, ge=1, le=MAX_CANDIDATES)
    entry_variance: float | None = Field(default=None, gt=0)
    open_tasks: int | None = Field(default=None, ge=1)
    announce: bool = True
    outliers: float = Field(default=0.0, ge=0, le=1)
    shared_mean: float = Field(default=0.0, ge=0, le=1e6)

    @model_validator(mode="after")
    def _ranks_fit(self) -> Self:
        if not 1 <= min(self.ranks) <= max(self.ranks) <= self.dim:
            raise ValueError(f"rank must be between 1 and dim ({self.dim}); the ranks are {list(self.ranks)}")
        return self

    @property
    def grows(self) -> bool:
        return self.order not in ("blocks", "mixed")

    @property
    def sizes(self) -> str:
        return f"d={self.dim}, {self.tasks:,} tasks × {self.rounds:,} rounds, σ={self.noise:g}"

    def but(self, **changes: Any) -> Self:
        """A checked copy with some settings changed."""
        return type(self)(**(dict(self) | changes))

    def stream(self, seed: int) -> "Stream":
        rng = np.random.default_rng([seed, 0])
        if self.grows:
            whole = random_basis(rng, self.dim, max(self.ranks))
            bases = [whole[:, :rank] for rank in self.ranks]
            labels = np.minimum(np.arange(self.tasks) // self.stage, len(bases) - 1)
        else:
            bases = [random_basis(rng, self.dim, rank) for rank in self.ranks]
            labels = np.arange(self.tasks) * (self.blocks or len(bases)) // self.tasks % len(bases)
            if self.order == "mixed":
                labels = rng.integers(len(bases), size=self.tasks)
        return Stream(self, seed, bases, labels)

    def draw_tasks(self, stream: "Stream", rng: np.random.Generator) -> Iterator[Vector]:
        """Each task's θ in turn. Task n's representation is `stream.bases[stream.labels[n]]`."""
        mean = stream.mean
        for number, label in enumerate(stream.labels):
            basis = stream.bases[label]
            rank = basis.shape[1]
            w = rng.uniform(-1, 1, rank) if self.order in ("squares", "benign") else rng.standard_normal(rank)
            if self.order in _HIDING and _is_hidden(self.order, number):
                w[1:] = 0
            elif self.order == "squares" and rank > 1:
                w[0] = 0
            theta = rng.standard_normal(self.dim) if rng.random() < self.outliers else basis @ w
            yield mean + theta * (rng.uniform(*self.norms) / np.linalg.norm(theta))

    def draw_candidates(self, shape: tuple[int, int, int], rng: np.random.Generator) -> Matrix:
        """The candidates of some rounds, in an array of `shape`: rounds × candidates × dim."""
        sets = rng.standard_normal(shape)
        if self.entry_variance is None:
            sets /= np.sqrt(np.einsum("tkd,tkd->tk", sets, sets))[..., None]
        else:
            sets *= math.sqrt(self.entry_variance)
        return sets

    def draw_noise(self, rounds: int, rng: np.random.Generator) -> Vector:
        """What is added to the rewards of that many rounds."""
        return self.noise * rng.standard_normal(rounds)


def random_basis(rng: np.random.Generator, dim: int, rank: int) -> Matrix:
    q, r = np.linalg.qr(rng.standard_normal((dim, rank)))
    basis: Matrix = q * np.sign(np.diag(r))
    return basis


@dataclass(frozen=True, eq=False)
class Stream:
    """One draw of a scenario. Iterating again gives the same visits. Task n follows `bases[labels[n]]`."""

    scenario: Scenario
    seed: int
    bases: list[Matrix]
    labels: np.ndarray[Any, np.dtype[np.int64]]

    @property
    def switches(self) -> list[int]:
        """The task numbers at which another representation takes over, or the subspace grows."""
        return [] if self.scenario.order == "mixed" else (np.flatnonzero(np.diff(self.labels)) + 1).tolist()

    @property
    def mean(self) -> Vector:
        """What all tasks have in common."""
        direction = random_basis(np.random.default_rng([self.seed, 3]), self.scenario.dim, 1)[:, 0]
        return self.scenario.shared_mean * direction

    def factor(self, label: int) -> Matrix:
        """L such that LLᵀ is the covariance of that representation's tasks."""
        low, high = self.scenario.norms
        basis = self.bases[label]
        return basis * math.sqrt((low**2 + low * high + high**2) / 3 / basis.shape[1])

    def __iter__(self) -> Iterator[Visit]:
        scenario = self.scenario
        rng = np.random.default_rng([self.seed, 2])
        longest = max(1, _VISIT_CELLS // (scenario.dim * (scenario.candidates or 1)))
        length = 1 if scenario.open_tasks else longest
        waiting = enumerate(self._thetas())
        playing: list[tuple[int, Vector, int]] = []
        while True:
            while len(playing) < (scenario.open_tasks or 1) and (arrival := next(waiting, None)):
                playing.append((*arrival, scenario.rounds))
            if not playing:
                return
            number, theta, left = playing.pop(int(rng.integers(len(playing))))
            rounds = min(left, length)
            if left > rounds:
                playing.append((number, theta, left - rounds))
            noise, sets = _checked(scenario.draw_noise(rounds, rng), (rounds,), "draw_noise"), None
            if scenario.candidates is not None:
                shape = (rounds, scenario.candidates, scenario.dim)
                sets = _checked(scenario.draw_candidates(shape, rng), shape, "draw_candidates")
            yield Visit(
                number,
                number if scenario.open_tasks else None,
                theta,
                self.bases[self.labels[number]],
                noise,
                sets,
                last=left == rounds,
                announce=scenario.announce,
            )

    def _thetas(self) -> Iterator[Vector]:
        scenario = self.scenario
        thetas = iter(scenario.draw_tasks(self, np.random.default_rng([self.seed, 1])))
        for number in range(scenario.tasks):
            if (theta := next(thetas, None)) is None:
                raise InputError(f"draw_tasks gave {number:,} tasks, and not {scenario.tasks:,}")
            yield _checked(theta, (scenario.dim,), "draw_tasks").copy()  # it may go on to change its array


def _checked(drawn: object, shape: tuple[int, ...], method: str) -> Matrix:
    """What a `draw_` method gave, which may be a user's."""
    values = np.asarray(drawn, dtype=float)
    if values.shape != shape or not np.isfinite(values).all():
        raise InputError(f"{method} must give finite numbers of shape {shape}; it gave shape {values.shape}")
    return values


def _is_hidden(order: str, number: int) -> bool:
    """Whether the adversary shows only the first direction: at tasks i(i+1)/2 from 1, or i² from 0."""
    square = 8 * (number + 1) + 1 if order == "triangular" else number
    return math.isqrt(square) ** 2 == square


_COLD = Scenario(dim=20, ranks=(3,), tasks=2_000, rounds=30, noise=0.3, candidates=100)
_SWITCHING = Scenario(dim=20, ranks=(2, 4, 2, 4, 2, 2), tasks=6_000, rounds=1_000, noise=0.1, announce=False)
_ADVERSARIAL = Scenario(dim=10, ranks=(1, 2, 3), tasks=4_000, rounds=500, noise=1.0, order="triangular")
_RECURRING = Scenario(dim=20, ranks=(2, 2, 2), tasks=1_200, rounds=1_000, noise=0.1, blocks=12)

SCENARIOS = {
    "cold-start": _COLD,
    "cold-start-interleaved": _COLD.but(open_tasks=200, announce=False),
    "wide": _COLD.but(dim=128, ranks=(8,), norms=(0.9, 0.9), entry_variance=1 / 20),
    "few-users": _COLD.but(dim=128, tasks=200, norms=(0.2, 0.3), shared_mean=0.9, entry_variance=1 / 20),
    "switching": _SWITCHING,
    "switching-short": _SWITCHING.but(tasks=1_800),
    "adversarial": _ADVERSARIAL,
    "adversarial-authors": _ADVERSARIAL.but(tasks=6_000, rounds=2_000, order="squares"),
    "benign-authors": _ADVERSARIAL.but(tasks=6_000, rounds=2_000, order="benign"),
    "unstructured": Scenario(dim=10, ranks=(10,), tasks=1_000, rounds=500, noise=1.0),
    "recurring": _RECURRING,
    "mixed": _RECURRING.but(order="mixed", blocks=None),
}


def scenario(name: str) -> Scenario:
    if name not in SCENARIOS:
        raise InputError(
            f"there is no scenario {name!r}; choose from {', '.join(SCENARIOS)}, or give module:Name"
        )
    return SCENARIOS[name]
