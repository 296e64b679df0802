"""What an agent knows, in terms that outlive a format: its counts, posterior means and pending decisions."""

from dataclasses import asdict

import numpy as np


def report(agent):
    ledger, found = agent._ledger, agent.representation
    return {
        "stats": asdict(agent.stats),
        "projection": (found.basis @ found.basis.T).tolist(),
        "mean": found.mean.tolist(),
        "tasks": [[name, posterior_mean(ledger.learner, task.state)] for name, task in ledger.tasks.items()],
        "pending": [
            [number, task.name, task.closed, dense(action, agent.dim), time]
            for number, (task, action, time) in ledger.awaited().items()
        ],
    }


def dense(action, dim):
    return (np.bincount(*action, minlength=dim) if isinstance(action, tuple) else action).tolist()


def posterior_mean(learner, state):
    """None if the task has no estimate of its own yet."""
    if getattr(state, "memory", None) is not None:
        return gaussian_mean(learner.model, state).tolist()
    estimate = getattr(state, "mean", getattr(state, "estimate", None))
    return None if estimate is None else estimate.tolist()


def gaussian_mean(model, state):
    """μ + ΣXᵀ(XΣXᵀ + σ²I)⁻¹(y − Xμ), under the representation in force."""
    prior, history, count = model.current.estimate.prior, state.history(), int(state.head["count"])
    columns, x = state.history().columns, np.zeros((count, len(prior.mean)))
    x[:, columns] = history.rows[:count, : len(columns)]
    y = history.rewards[:count] + history.base * x[:, 0]
    x /= model.features[-1]
    gain = (prior.factor @ prior.factor.T + np.diag(prior.variance)) @ x.T
    return prior.mean + gain @ np.linalg.solve(
        x @ gain + model.noise.variance * np.eye(count), y - x @ prior.mean
    )


def assert_alike(found, expected, tolerance=1e-6):
    """Numbers agree to rounding. `found` may have keys that a later release added."""
    if isinstance(expected, dict):
        for key in expected:
            assert_alike(found[key], expected[key], tolerance)
    elif isinstance(expected, list):
        for pair in zip(found, expected, strict=True):
            assert_alike(*pair, tolerance)
    elif isinstance(expected, float):
        assert abs(found - expected) <= tolerance, (found, expected)
    else:
        assert found == expected
