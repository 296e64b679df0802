"""The default policy, and the two baselines that are the same learner with less to learn."""

from typing import Any, Self

import numpy as np
from pydantic import Field, field_validator, model_validator

from streamrep.core.action_set import Ellipsoid
from streamrep.core.errors import InputError
from streamrep.core.inputs import as_floats, check_entries
from streamrep.detectors import Cusum, Detector
from streamrep.estimators.covariance import IncrementalCovariance
from streamrep.estimators.pca import MAX_RANK, Prior
from streamrep.policies.adaptive.buffers import COMPONENTS
from streamrep.policies.adaptive.learner import AdaptiveLearner
from streamrep.policies.adaptive.model import Model
from streamrep.policies.adaptive.preprocessing import Conditioning
from streamrep.policies.base import Policy
from streamrep.storage.schema import stored


class _Bayesian(Policy):
    detector: Any = Field(default_factory=Cusum)

    @field_validator("detector")
    @classmethod
    def _is_detector(cls, detector: Any) -> Any:
        if isinstance(detector, type) or not (detector is None or isinstance(detector, Cusum | Detector)):
            raise ValueError("must be None, or an instance of one of streamrep.detectors or of its protocol")
        return detector

    def _learner(self, space: Ellipsoid, rng: np.random.Generator, mode: str) -> AdaptiveLearner:
        compiled = isinstance(self.detector, Cusum)
        threshold = self.detector.threshold if compiled else np.inf if self.detector is None else 0.0
        model = Model.new(space.dim, mode, threshold, rng)
        conditioning = None if mode == "known" else Conditioning()
        return AdaptiveLearner(
            space, rng, model, None if compiled else self.detector, conditioning=conditioning
        )


@stored("adaptive")
class Adaptive(_Bayesian):
    """Learn what tasks share, start each new task from it, and notice when either changes.

    A task's action x earns xᵀθ plus noise, and θ ~ N(μ, LLᵀ + diag(ψ)). That prior is fitted to all tasks'
    rewards by empirical Bayes (Efron and Morris, JASA 68, 1973). It needs no rank, noise level, scale or
    horizon. docs/research/method.md gives the equations, and docs/research/method.py states them in NumPy.

    Args:
        detector: The task-switch test, one of `streamrep.detectors`; or None if tasks never change.

    >>> import streamrep
    >>> streamrep.Agent(dim=5, policy=Adaptive(detector=streamrep.detectors.Cusum(threshold=14)))
    Agent(dim=5, policy=Adaptive)
    """

    def build(self, space: Ellipsoid, rng: np.random.Generator) -> AdaptiveLearner:
        return self._learner(space, rng, "shared")


@stored("independent")
class Independent(_Bayesian):
    """No transfer: θ ~ N(0, ψI) for each task. Tasks share only ψ, the noise level and the rewards' offset.

    It is linear Thompson sampling (Agrawal and Goyal, ICML 2013), and takes `Adaptive`'s `detector`.

    >>> import streamrep
    >>> streamrep.Agent(dim=5, policy=Independent()).stats.representations
    0
    """

    def build(self, space: Ellipsoid, rng: np.random.Generator) -> AdaptiveLearner:
        return self._learner(space, rng, "independent")


@stored("oracle")
class Oracle(_Bayesian):
    """The default policy's learner given the true prior: each task is N(μ, LLᵀ) for one of the pairs.

    Which pair holds is not given; it is recognised from the rewards.

    Args:
        means: Each μ, of shape (dim,).
        factors: Each L, of shape (dim, rank).
        noise: The standard deviation of the reward noise.

    >>> import streamrep
    >>> policy = Oracle(means=[[1.0, 0.0]], factors=[[[0.0], [0.1]]], noise=0.1)
    >>> streamrep.Agent(dim=2, seed=0, policy=policy).choose([[0, 1], [1, 0]]).index
    1
    """

    means: Any
    factors: Any
    noise: float = Field(ge=0)

    @field_validator("means", "factors")
    @classmethod
    def _as_arrays(cls, arrays: Any) -> Any:
        if not isinstance(arrays, list | tuple | np.ndarray) or not 1 <= len(arrays) < COMPONENTS:
            raise ValueError(f"must list 1 to {COMPONENTS - 1} arrays")
        copies = tuple(as_floats(array, "each one").copy() for array in arrays)
        for array in copies:
            check_entries(array, "each one")
        return copies

    @model_validator(mode="after")
    def _paired(self) -> Self:
        if len(self.means) != len(self.factors):
            raise ValueError("means and factors must be equally many")
        if any(factor.ndim != 2 or factor.shape[1] > MAX_RANK for factor in self.factors):
            raise ValueError(f"factors must be matrices of at most {MAX_RANK} columns")
        return self

    def build(self, space: Ellipsoid, rng: np.random.Generator) -> AdaptiveLearner:
        learner = self._learner(space, rng, "known")
        model, zeros = learner.model, np.zeros(space.dim + 1)
        model.components, model.pinned = [], True
        for mean, factor in zip(self.means, self.factors, strict=True):
            if mean.shape != (space.dim,) or len(factor) != space.dim:
                raise InputError(f"means and factors must each have {space.dim} rows")
            prior = Prior(np.r_[0.0, mean], np.pad(factor, ((1, 0), (0, 0))), zeros, zeros, factor.shape[1])
            c = model.add_component(IncrementalCovariance.known(prior))
            model.shared["mass"][c] = 1.0
        model.noise.variance = max(self.noise**2, 1e-8 * prior.energy(), 1e-150)
        model.shared["catch_all"] = model.shared["young"] = 0
        model.install()
        return learner
