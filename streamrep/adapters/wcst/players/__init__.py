"""The machine players. Each loads on first use, so that the first card waits for neither NumPy nor numba."""

from enum import StrEnum
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from streamrep.adapters.wcst.players.base import Player


class Kind(StrEnum):
    BAYESIAN = "bayesian"
    ORLT = "orlt"
    DEEP_Q = "deep-q"
    TABULAR_Q = "tabular-q"
    RANDOM = "random"

    @property
    def label(self) -> str:
        return _LABELS[self]

    def build(self, seed: int) -> "Player":
        import numpy as np

        from streamrep.adapters.wcst.players import baselines, bayesian, trial_and_error

        classes: dict[Kind, type[Player]] = {
            Kind.BAYESIAN: bayesian.Bayesian,
            Kind.ORLT: trial_and_error.TrialAndError,
            Kind.DEEP_Q: baselines.DeepQ,
            Kind.TABULAR_Q: baselines.TabularQ,
            Kind.RANDOM: baselines.Random,
        }
        return classes[self](np.random.default_rng(seed))


_LABELS = {
    Kind.BAYESIAN: "Bayesian",
    Kind.ORLT: "ORLT variant",
    Kind.DEEP_Q: "deep Q",
    Kind.TABULAR_Q: "tabular Q",
    Kind.RANDOM: "random",
}
