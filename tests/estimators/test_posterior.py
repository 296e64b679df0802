"""The compiled posterior equals a batch solve."""

import numba
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.sparse import csr_array
from slow import slow

from streamrep import Agent, policies
from streamrep.estimators import posterior
from streamrep.native.vectors import add, combine, dot, highest, project, within
from streamrep.policies.adaptive import buffers, choosing

seeded = settings(derandomize=True, deadline=None, max_examples=40, database=None)


def known(mean, factor, noise):
    policy = policies.Oracle(means=[mean], factors=[factor], noise=noise, detector=None)
    return Agent(len(mean), 0, policy=policy)


def posterior_mean(agent, task=None):
    """A draw of no spread."""
    ledger = agent._ledger
    model, memory = ledger.learner.model, ledger.learner.prepare(ledger.tasks[task].state)
    return _mean(model.buffer, model.workspace, memory)[1:]


@numba.njit
def _mean(buffer, workspace, memory):
    parts, count = buffers.parts_of(buffer, workspace), np.int64(buffers.task_in(memory).count)
    c = choosing.responsibilities(parts, memory, count, np.inf)
    theta = np.zeros(parts.shared.size)
    posterior.draw(buffers.filter_in(parts, memory, c), count, 0.0, 0, parts.every, theta, parts.spare)
    return theta


def batch_mean(mean, factor, noise, actions, rewards):
    loadings = actions @ factor
    precision = np.eye(factor.shape[1]) + loadings.T @ loadings / noise**2
    return mean + factor @ np.linalg.solve(precision, loadings.T @ (rewards - actions @ mean) / noise**2)


@slow
@seeded
@given(st.integers(1, 150), st.integers(1, 6), st.integers(1, 300), st.booleans(), st.integers(0, 99))
def test_the_mean_equals_a_batch_solve(dim, rank, count, sparse, seed):
    """Long histories are compressed on the way, and those past 129 columns lose rows."""
    rng = np.random.default_rng(seed)
    mean, factor = rng.standard_normal(dim), rng.standard_normal((dim, rank))
    actions = rng.standard_normal((count, dim)) * (rng.random((count, dim)) < (0.2 if sparse else 1))
    rewards = actions @ (mean + factor @ rng.standard_normal(rank)) + 0.5 * rng.standard_normal(count)
    agent = known(mean, factor, 0.5)
    for action, reward in zip(actions, rewards, strict=True):
        agent.learn(csr_array(action[None]) if sparse else action, reward)
    np.testing.assert_allclose(
        posterior_mean(agent), batch_mean(mean, factor, 0.5, actions, rewards), atol=1e-4
    )


@slow
def test_a_million_updates_with_two_nearly_equal_features():
    rng, count = np.random.default_rng(0), 1_000_000
    actions = rng.standard_normal((count, 3))
    actions[:, 1] = actions[:, 0] + 1e-3 * rng.standard_normal(count)
    rewards = actions @ [1.0, -0.5, 0.3] + 0.1 * rng.standard_normal(count)
    agent = known(np.zeros(3), np.eye(3), 0.1)
    learner = agent._ledger.learner
    agent.learn(actions[0], rewards[0])
    state = agent._ledger.tasks[None].state
    for action, reward in zip(actions[1:], rewards[1:].tolist(), strict=True):
        learner.learn(state, action, reward)
    found, expected = posterior_mean(agent), batch_mean(np.zeros(3), np.eye(3), 0.1, actions, rewards)
    # The difference of the two weights is known to ±0.1 only, and their sum to ±1e-4.
    np.testing.assert_allclose(found, expected, atol=0.01)
    assert abs((found - expected)[:2].sum()) < 2e-5
    rows = state.history().rows[: state.head["count"], 1:4].astype(float)
    assert np.linalg.eigvalsh(rows.T @ rows) == pytest.approx(
        np.linalg.eigvalsh(actions.T @ actions), rel=0.01
    )


@numba.njit
def _vector_results(x, rows, count, width):
    projected, summed = np.full(len(rows), 7.0), np.full(len(x), 7.0)
    project(projected, rows, x, count, width)
    combine(summed, x, rows, count, width)
    add(summed, 2.0, rows[0], width)
    return dot(x, rows[0], width), projected, summed


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_vector_instructions_match_numpy_and_stay_within_their_length(dtype):
    rng = np.random.default_rng(0)
    x, rows = rng.standard_normal(20), rng.standard_normal((20, 20)).astype(dtype)
    for count in range(10):
        for width in range(20):
            total, projected, summed = _vector_results(x, rows, count, width)
            assert total == pytest.approx(x[:width] @ rows[0, :width])
            assert projected == pytest.approx([*rows[:count, :width] @ x[:width], *[7] * (20 - count)])
            expected = 7 + x[:count] @ rows[:count, :width] + 2 * rows[0, :width]
            assert summed == pytest.approx([*expected, *[7] * (20 - width)])


@numba.njit
def _extremes(values):
    return highest(values), within(values, 1e30)


@pytest.mark.parametrize("odd", [-0.5, -1e30, 1e30, 1.1e30, -1.1e30, np.inf, -np.inf, np.nan, -np.nan])
def test_one_odd_entry_is_seen_wherever_it_is_and_not_past_the_end(odd):
    for count in range(2, 20):
        for place in range(count + 1):
            values = -np.arange(1.0, 21)
            values[place] = odd
            seen = values[:count]
            assert _extremes(seen) == (np.nanmax(seen), (np.abs(seen) <= 1e30).all())
