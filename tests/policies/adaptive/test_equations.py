"""Each kernel computes what docs/research/method.py says in plain NumPy."""

import runpy
from pathlib import Path
from types import SimpleNamespace

import numba
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from slow import slow

from streamrep import Agent
from streamrep.adapters.synthetic import Scenario
from streamrep.detectors import cusum, representation
from streamrep.estimators import pca, posterior, prior_table
from streamrep.estimators.compression import compress
from streamrep.estimators.covariance import IncrementalCovariance
from streamrep.estimators.evidence import Evidence
from streamrep.native.random import bell
from streamrep.policies.adaptive import buffers, choosing

plain = SimpleNamespace(**runpy.run_path(str(Path(__file__).parents[3] / "docs/research/method.py")))
seeded = settings(derandomize=True, deadline=None, max_examples=40, database=None)
seeds = st.integers(0, 999)
SIGMA = 0.5


def any_prior(rng, size, rank):
    return plain.Prior(rng.normal(size=size), rng.normal(size=(size, rank)), rng.uniform(0.1, 1, size))


def any_task(rng, prior, count, sparse=False):
    """The plain arguments, the kernels' filter and its likelihood. A sparse task lacks columns."""
    size, rank = prior.L.shape
    others = rng.permutation(size - 1)[: rng.integers(1, size)] if sparse else np.arange(size - 1)
    columns = np.r_[0, 1 + others].astype(np.int32)
    rows = rng.normal(size=(count, len(columns))).astype(np.float32)
    x, y = np.zeros((count, size)), rng.normal(0, 3, count)
    x[:, columns] = rows
    history, table = posterior.History(rows, columns, y - 2 * x[:, 0], 2.0), np.zeros((4 + rank, size))
    prior_table.tabulate(pca.Prior(prior.mu, prior.L, prior.psi, np.zeros(size)), np.ones(size), table)
    vectors = np.zeros(posterior.filter_size(count, 0)), np.zeros(count), np.zeros(count)
    state = posterior.Filter(history, table, SIGMA**2, *vectors, *np.zeros((2, rank, count)))
    return (prior, x, y, SIGMA), state, _read(state)


@st.composite
def tasks(draw):
    rng = np.random.default_rng(draw(seeds))
    prior = any_prior(rng, draw(st.integers(2, 30)), draw(st.integers(0, 6)))
    return any_task(rng, prior, draw(st.integers(1, 40)), draw(st.booleans()))


@numba.njit
def _read(state):
    posterior.extend(state, np.int64(0), len(state.innovations), np.empty(200))
    return posterior.log_likelihood(state, len(state.innovations))


@seeded
@given(tasks())
def test_innovations_and_likelihood(task):
    stated, state, likelihood = task
    assert_allclose(state.innovations, plain.whiten(*stated)[1], atol=1e-8)
    assert likelihood == pytest.approx(plain.log_likelihood(*stated))


@numba.njit
def _draw(state, spread, position):
    count, size, rank = len(state.innovations), state.prior.shape[1], len(state.gains)
    theta, every, doubts = np.zeros(size), np.arange(size - 1), np.zeros((rank, size))
    posterior.draw(state, count, spread, position, every, theta, np.empty(200))
    posterior.doubt(state, count, 1.0, every, doubts, np.zeros((rank, rank)))
    return theta, doubts, np.array([bell(position + k) for k in range(size + rank + count)])


@slow
@seeded
@given(tasks(), st.sampled_from([0.0, 0.3, 1.0]), seeds)
def test_the_draw_and_the_bonus(task, spread, position):
    stated, state, _ = task
    theta, doubts, normals = _draw(state, spread, position)
    assert_allclose(theta[1:], plain.draw(*stated, spread, normals)[1:], atol=1e-8)
    rows = np.random.default_rng(position).normal(size=(5, len(theta)))
    assert_allclose(
        np.linalg.norm(rows @ doubts.T, axis=1), plain.subspace_deviation(*stated, rows), atol=1e-7
    )


def test_the_plain_draw_has_the_posteriors_covariance():
    rng = np.random.default_rng(0)
    (prior, x, y, _), _, _ = any_task(rng, any_prior(rng, 5, 2), 3)
    mean = plain.posterior_mean(prior, x, y, SIGMA)
    root = np.array([plain.draw(prior, x, y, SIGMA, 1.0, unit) - mean for unit in np.eye(10)])
    assert_allclose(root.T @ root, np.linalg.inv(np.linalg.inv(prior.Sigma) + x.T @ x / SIGMA**2), atol=1e-10)


@seeded
@given(st.integers(0, 500), st.floats(0, 2_000), st.booleans())
def test_exploration(rounds, horizon, on_ellipsoid):
    found = choosing._exploration.py_func(rounds, horizon, on_ellipsoid)
    assert found == pytest.approx(plain.exploration(rounds, horizon, on_ellipsoid))


@numba.njit
def _statistics(state, contributed, count, before, now):
    table = np.zeros((count + 2, posterior.ROW + len(state.history.columns)))
    return table[: posterior.statistics(state, contributed, count, before, now, table)]


@seeded
@given(tasks(), st.floats(0, 1), st.sampled_from([0.0, 0.4, 0.8]))
def test_statistics_sent_in_two_parts_sum_to_the_whole(task, share, first_weight):
    stated, state, _ = task
    count, size = len(state.innovations), state.prior.shape[1]
    part = int(share * count)
    parts = (0, part, 0.0, first_weight), (part, count, first_weight, 0.8)
    found = Evidence.of([(state.history.columns, _statistics(state, *p), 1.0) for p in parts], np.ones(size))
    sums = (
        found.gradient,
        found.times(found.information, np.eye(size)),
        found.times(found.score, np.eye(size)),
    )
    for one, expected in zip(sums, plain.statistics(*stated), strict=True):
        assert_allclose(one, 0.8 * expected, atol=1e-7)


@seeded
@given(tasks())
def test_compression_keeps_the_sufficient_statistics(task):
    history = task[1].history
    rows, rewards = plain.compress(history.rows.astype(float), history.rewards)
    table = compress(np.column_stack([history.rows, history.rewards]), guides=None)
    assert len(table) == len(rows)
    assert_allclose(table[:, :-1].T @ table, rows.T @ np.column_stack([rows, rewards]), atol=1e-8)


@seeded
@given(seeds, st.integers(2, 12))
def test_the_fisher_step(seed, size):
    rng, batch, stated = np.random.default_rng(seed), [], []
    prior = any_prior(rng, size, 1)
    for _ in range(40):
        task, state, _ = any_task(rng, prior, size + 2)
        batch.append((None, _statistics(state, 0, size + 2, 0.0, 1.0), 1.0))
        stated.append(plain.statistics(*task))
    estimate = IncrementalCovariance.starting_at(pca.Prior(prior.mu, prior.L, prior.psi, np.zeros(size)), 1.0)
    estimate.fade(1e-12)
    estimate.update(Evidence.of(batch, np.ones(size)), 1.0, 1.0, pca.MAX_RANK, rng)
    mean, covariance, noise = plain.fisher_step(prior, stated)
    axes = estimate.directions
    assert_allclose(estimate.mean, mean, atol=1e-6)
    if estimate.level > 0:  # an estimate of less than no variance is raised
        assert_allclose(
            estimate.level * np.eye(size) + axes @ estimate.excess @ axes.T, covariance, atol=1e-6
        )
    assert_allclose(np.diag(estimate.noise) + axes @ estimate.noise_excess @ axes.T, noise, atol=1e-6)


@seeded
@given(st.integers(20, 100), st.integers(10, 5_000), st.floats(1.2, 50))
def test_a_spike_is_shrunk_to_its_expected_projection(size, count, height):
    assert pca.noise_edge(size, count, 0.0) == pytest.approx(plain.noise_edge(size, count))
    excess, ones = height * plain.noise_edge(size, count), np.ones(size)
    factor, _ = pca.denoise(np.eye(size, 1), np.array([excess]), ones, count)
    spike, overlap = plain.shrink(excess, size, count)
    assert np.sum(factor**2) == pytest.approx(spike * overlap, rel=2.5 / size)


@seeded
@given(seeds)
def test_the_task_switch_tests(seed):
    tests, sums = np.zeros((2, cusum.TESTS)), np.zeros(cusum.TESTS)
    for residual in np.random.default_rng(seed).normal(0.5, 2, 30):
        leader = cusum.step.py_func(
            tests, cusum.drifts_for(np.zeros(cusum.BINS)), cusum.clip.py_func(residual, 0)[0]
        )
        sums = plain.cusum(sums, residual)
        assert_allclose(tests[cusum.SUM], sums, atol=1e-9)
        assert sums[leader] == sums.max()


@seeded
@given(seeds, st.integers(2, 9))
def test_the_odds_on_each_representation(seed, count):
    rng, evidence = np.random.default_rng(seed), np.empty(count)
    shares, odds, likelihoods = rng.dirichlet(np.ones(count)), rng.normal(size=count), rng.normal(0, 9, count)
    expected = plain.next_log_odds(shares, odds, likelihoods)
    representation.weigh(shares, likelihoods, evidence)
    representation.accumulate(odds, evidence, np.log(plain.HAZARD))
    assert_allclose(odds, expected, atol=1e-9)


@numba.njit
def _responsibilities(buffer, workspace, memory):
    parts = buffers.parts_of(buffer, workspace)
    choosing.responsibilities(parts, memory, np.int64(buffers.task_in(memory).count), np.inf)
    return parts.work.weights[: parts.shared.components].copy()


@slow
def test_the_plain_policy_learns_as_the_real_one_does_and_they_weigh_a_task_alike():
    agent, policy, lost = Agent(10, 0), plain.PlainPolicy(10, 0.3, 20, np.random.default_rng(0)), np.zeros(2)
    for visit in Scenario(dim=10, ranks=(2,), tasks=300, rounds=20, noise=0.3, candidates=30).stream(0):
        for rows, noise in zip(visit.candidates, visit.noise, strict=True):
            decision, choice, means = agent.choose(rows), policy.choose(rows), rows @ visit.theta
            agent.observe(decision.id, means[decision.index] + noise)
            policy.observe(rows[choice], means[choice] + noise)
            lost += (visit.number >= 100) * (means.max() - means[[decision.index, choice]])
        agent.end_task()
        policy.end_task()
    assert lost[0] == pytest.approx(lost[1], rel=0.15)

    x, y = np.c_[np.ones(5), rows[:5]], np.array([0.5, -0.5, 0.6, 0.2, -0.9])
    for row, reward in zip(rows, y, strict=False):
        agent.learn(row, reward)
    model, memory = agent._ledger.learner.model, agent._ledger.tasks[None].state.memory
    likelihoods = [
        plain.log_likelihood(
            plain.Prior(p.mean, p.factor, p.variance), x / model.features[-1], y, model.noise.variance**0.5
        )
        for p in (model.broad_prior(), model.current.estimate.prior)
    ]
    expected = plain.responsibilities(model.shared["share"][:2], model.shared["log_odds"][:2], likelihoods)
    assert_allclose(_responsibilities(model.buffer, model.workspace, memory), expected, rtol=1e-4)
