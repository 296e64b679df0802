"""Fit the models to one player's trials, and compare them.

The posterior is worked out on a grid whose cells have equal prior mass. So there is no optimiser to fail and
no random draw, and the mean likelihood over the grid is the evidence for the model.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from streamrep.adapters.wcst.game import Record, Response
from streamrep.adapters.wcst.learning_models import MODELS, Model
from streamrep.core.errors import InputError

_INTERVAL = np.array([0.05, 0.95])
_CLEAR = math.log(3)  # a smaller Bayes factor favours neither model
_FEWEST_TRIALS = 10


@dataclass(frozen=True, slots=True)
class Fit:
    """Each parameter's posterior mean and central 90% interval, and the log likelihood in the best cell."""

    means: dict[str, float]
    intervals: dict[str, tuple[float, float]]
    log_likelihood: float
    log_evidence: float


def fit(model: Model, trials: Sequence[Response]) -> Fit:
    parameters = model.parameters
    middles = [each.quantile((np.arange(each.cells) + 0.5) / each.cells) for each in parameters.values()]
    values = {name: axis[..., None] for name, axis in zip(parameters, np.ix_(*middles), strict=True)}
    log_likelihood = np.zeros([*map(len, middles), 1])
    for chance in model.chances(trials, values):
        log_likelihood += np.log(chance)
    best = float(log_likelihood.max())
    relative = np.exp(log_likelihood - best)
    means, intervals = {}, {}
    for axis, (name, parameter) in enumerate(parameters.items()):
        marginal = np.moveaxis(relative, axis, 0).reshape(parameter.cells, -1).sum(axis=1) / relative.sum()
        means[name] = float(marginal @ middles[axis])
        shares = np.interp(_INTERVAL, [0, *marginal.cumsum()], np.linspace(0, 1, parameter.cells + 1))
        low, high = parameter.quantile(shares).tolist()
        intervals[name] = (low, high)
    return Fit(means, intervals, best, best + math.log(relative.mean()))


def compare(record: Record) -> dict[str, Any]:
    """One player's row of `wcst fit --json`."""
    where = f"player {record.subject}: {record.file}"
    if record.trials[0].card is None:
        raise InputError(f"{where} has no cards, and the models need them; give them with --deck")
    answered = sum(trial.choice is not None for trial in record.trials)
    if answered < _FEWEST_TRIALS:
        raise InputError(f"{where} has {answered} answers, and a fit needs at least {_FEWEST_TRIALS}")
    row: dict[str, Any] = {"subject": record.subject, "file": record.file, "trials": answered}
    fits = {model.name: fit(model, record.trials) for model in MODELS}
    for model, found in fits.items():
        figures: dict[str, float] = {}
        for name, mean in found.means.items():
            figures |= zip((name, f"{name}_low", f"{name}_high"), (mean, *found.intervals[name]), strict=True)
        figures |= {"log_likelihood": found.log_likelihood, "log_evidence": found.log_evidence}
        row |= {f"{model}_{name}": round(value, 4) for name, value in figures.items()}
    factor = fits["bayesian"].log_evidence - fits["attention"].log_evidence
    better = "neither" if abs(factor) < _CLEAR else "bayesian" if factor > 0 else "attention"
    return row | {"log_bayes_factor": round(factor, 4), "better_model": better}
