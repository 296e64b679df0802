"""Tasks read again under a prior of one's choice, for what is too rare to need the cache."""

from collections.abc import Sequence

import numpy as np

from streamrep.core.types import Matrix, Vector
from streamrep.estimators.compression import most_rows
from streamrep.estimators.covariance import IncrementalCovariance
from streamrep.estimators.evidence import Contribution, Evidence
from streamrep.estimators.pca import MAX_RANK, Prior
from streamrep.estimators.posterior import ROW, extend, filter_at, filter_size, log_likelihood, statistics
from streamrep.estimators.prior_table import FACTOR, tabulate
from streamrep.native.compiled import integer, lean
from streamrep.policies.adaptive.buffers import SCALES, SPARE, history_in, task_in
from streamrep.policies.adaptive.model import Model
from streamrep.policies.adaptive.tasks import Task

_PASSES = 3


@lean
def _read(memory: Vector, prior: Matrix, noise: float, space: Vector, out: Matrix) -> tuple[int, float]:
    """`space` has room for scratch, and then for the filter. Returns what `out` holds, and the likelihood."""
    task, count = task_in(memory), integer(task_in(memory).count)
    state = filter_at(space, task.width + SPARE, history_in(memory), prior, len(prior) - FACTOR, noise)
    extend(state, integer(0), count, space)
    return statistics(state, integer(0), count, 0.0, 1.0, out), log_likelihood(state, count)


def read(model: Model, tasks: Sequence[Task], prior: Prior) -> tuple[list[Contribution], float]:
    """Each task's whole contribution, and the log likelihood of them all."""
    (size, rank), batch, total = prior.factor.shape, list[Contribution](), 0.0
    table, space = (
        np.zeros((FACTOR + rank, size)),
        np.zeros(size + SPARE + filter_size(most_rows(size), rank)),
    )
    tabulate(prior, model.features[SCALES], table)
    for task in tasks:
        assert task.memory is not None
        rows, columns, _, _ = task.history()
        out = np.zeros((len(rows) + 2, ROW + len(columns)))
        used, likelihood = _read(task.memory, table, model.noise.variance, space, out)
        batch.append((columns.copy(), out[:used], 1.0))
        total += likelihood
    return batch, total


def fit(model: Model, tasks: Sequence[Task]) -> IncrementalCovariance:
    """A representation of those tasks alone. Each pass reads them under the last one's result."""
    prior = model.broad_prior()
    for _ in range(_PASSES):
        estimate = IncrementalCovariance.starting_at(prior, model.broad)
        evidence = Evidence.of(read(model, tasks, prior)[0], model.features[SCALES])
        estimate.update(evidence, 1.0, model.broad, MAX_RANK, model.rng)
        prior = estimate.prior
    return estimate


def _moments(model: Model, task: Task, prior: Prior) -> tuple[Matrix, Matrix, Matrix, Vector]:
    """X, XL, K and y − Xμ."""
    rows, at, rewards, base = task.history()
    x = rows / model.features[SCALES, at]
    loadings, noise = x @ prior.factor[at], model.noise.variance * np.eye(len(x))
    gram = (x * prior.variance[at]) @ x.T + loadings @ loadings.T + noise
    return x, loadings, gram, rewards + base * x[:, 0] - x @ prior.mean[at]


def guides(model: Model, task: Task) -> Matrix:
    """What compression must keep: K⁻¹(y − Xμ), which fixes the posterior mean, and XL."""
    component = model.components[task.head["weight"][1 : 1 + len(model.components)].argmax()]
    _, loadings, gram, errors = _moments(model, task, component.estimate.prior)
    return np.column_stack([np.linalg.solve(gram + np.diag(1e-12 * gram.diagonal()), errors), loadings])


def log_density(model: Model, task: Task, action: Vector, reward: float) -> float:
    """Of one more reward for a task, under the current representation and up to a constant."""
    prior, x = model.current.estimate.prior, np.r_[1.0, action] / model.features[SCALES]
    (rows, loadings, gram, errors), loading = _moments(model, task, prior), x @ prior.factor
    cross = rows @ (prior.variance * x)[task.history().columns] + loadings @ loading
    gain = np.linalg.lstsq(gram, cross, rcond=None)[0]
    variance = max(x**2 @ prior.variance + loading @ loading - gain @ cross, 0.0) + model.noise.variance
    return float(-((reward - x @ prior.mean - gain @ errors) ** 2 / variance + np.log(variance)) / 2)
