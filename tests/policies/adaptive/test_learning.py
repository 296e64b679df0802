"""The default policy learns what tasks share, and that pays."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from slow import on_most_seeds, slow

from streamrep import Agent, policies
from streamrep.adapters.synthetic import Scenario, random_basis
from streamrep.estimators import pca
from streamrep.estimators.covariance import IncrementalCovariance
from streamrep.evaluation.loop import run, subspace_error

SHORT_VISITS = Scenario(dim=12, ranks=(2,), tasks=500, rounds=25, noise=0.3, candidates=40)


@pytest.mark.parametrize(
    "shape",
    [
        SHORT_VISITS,
        SHORT_VISITS.but(open_tasks=40, announce=False),
        Scenario(dim=8, ranks=(3,), tasks=200, rounds=100, noise=0.2),
        Scenario(dim=200, ranks=(2,), tasks=150, rounds=100, noise=0.1, candidates=20, entry_variance=0.05),
    ],
    ids=["short visits", "interleaved", "unit ball", "wide"],
)
@on_most_seeds
def test_the_subspace_rank_and_noise_converge_and_beat_no_transfer(shape, seed):
    stream, agent, errors = shape.stream(seed), Agent(shape.dim, seed), []
    played = run(
        agent, stream, lambda visit, _: errors.append(subspace_error(agent.representation.basis, visit.basis))
    )
    assert errors[-1] < min(0.1, errors[len(errors) // 10])
    assert agent.stats.rank == shape.ranks[0]
    assert agent.stats.noise == pytest.approx(shape.noise, rel=0.2)
    assert agent.stats.representation_switches == 0
    alone = run(Agent(shape.dim, seed, policy=policies.Independent()), stream)
    assert np.mean(played.regret[-100:]) < 0.7 * np.mean(alone.regret[-100:])


@on_most_seeds
def test_tasks_that_share_nothing_cost_no_more_than_no_transfer(seed):
    stream = Scenario(dim=6, ranks=(6,), tasks=300, rounds=100, noise=0.5).stream(seed)
    agent = Agent(6, seed)
    alone = run(Agent(6, seed, policy=policies.Independent()), stream)
    assert sum(run(agent, stream).regret) < 1.08 * sum(alone.regret)
    assert agent.representation.rank == 6


def serve(agent, catalogue, thetas, rng):
    for name, theta in enumerate(thetas):
        for _ in range(30):
            decision = agent.choose(catalogue[rng.integers(len(catalogue), size=40)], task=name)
            agent.observe(decision.id, decision.action @ theta + 0.3 * rng.standard_normal())


@slow
@pytest.mark.parametrize("seed", range(3))
def test_a_shared_mean_is_learned_and_is_no_direction(seed):
    rng, agent = np.random.default_rng(seed), Agent(10, seed)
    mean, direction = random_basis(rng, 10, 2).T
    serve(agent, rng.standard_normal((5_000, 10)) / 3, mean + rng.normal(0, 0.6, (500, 1)) * direction, rng)
    found = agent.representation
    assert np.linalg.norm(found.mean - mean) < 0.2
    assert found.rank == 1
    assert abs(found.basis[:, 0] @ direction) > 0.95


@on_most_seeds
def test_correlated_features_do_not_hide_the_subspace(seed):
    rng, agent = np.random.default_rng(seed), Agent(32, seed)
    mixing = random_basis(rng, 32, 32) / np.sqrt(np.arange(1, 33))
    catalogue = rng.standard_normal((5_000, 32)) @ mixing.T / np.linalg.norm(mixing)
    basis = random_basis(rng, 32, 3)
    serve(agent, catalogue, rng.standard_normal((800, 3)) @ basis.T, rng)
    assert agent.representation.rank == 3
    assert subspace_error(agent.representation.basis, basis) < 0.1


@slow
@settings(max_examples=30, deadline=None, derandomize=True, database=None)
@given(
    dim=st.integers(1, 12),
    seed=st.integers(0, 2**32),
    names=st.integers(1, 30),
    scale=st.sampled_from([1e-9, 1.0, 1e9]),
    noise=st.sampled_from([0.0, 0.1, 10.0]),
)
def test_any_stream_gives_feasible_repeatable_decisions_and_an_orthonormal_basis(
    dim, seed, names, scale, noise
):
    rng = np.random.default_rng(seed)
    root = rng.standard_normal((dim, dim)) + 4 * np.eye(dim)
    shape, thetas = root @ root.T, rng.standard_normal((names, 2)) @ rng.standard_normal((2, dim))
    agent, twin = (Agent(dim, seed, ellipsoid=shape) for _ in range(2))
    for name in rng.integers(names, size=200).tolist():
        rows = rng.standard_normal((rng.integers(1, 9), dim)) if rng.random() < 0.5 else None
        decision, repeated = agent.choose(rows, name), twin.choose(rows, name)
        assert decision.action.tolist() == repeated.action.tolist()
        if rows is None:
            assert decision.action @ np.linalg.solve(shape, decision.action) <= 1 + 1e-6
        else:
            assert decision.action.tolist() == rows[decision.index].tolist()
        reward = scale * (decision.action @ thetas[name] + noise * rng.standard_normal())
        assert agent.observe(decision.id, reward) == twin.observe(repeated.id, reward)
    found = agent.representation
    assert np.allclose(found.basis.T @ found.basis, np.eye(found.rank))
    assert np.isfinite(found.mean).all()


def test_one_wild_eigenvalue_does_not_turn_the_bulk_into_spikes():
    excess = np.r_[60.0, 30.0, np.linspace(0.5, -0.9, 18), -40.0]
    assert pca.split_bulk(excess, np.ones(21), (3.0, 1.5), limit=32)[0] == 2


@pytest.mark.parametrize(("tasks", "rank"), [(10, 2), (200, 2), (2_000, 3)])
def test_a_faint_direction_is_reported_once_no_single_task_could_explain_it(tasks, rank):
    factor, zeros = np.eye(8, 3, -1) * np.sqrt([0.4, 0.4, 0.02]), np.zeros(8)
    estimate = IncrementalCovariance.known(pca.Prior(zeros, factor, zeros, zeros, clear=3))
    estimate.tasks = tasks
    assert estimate.subspace().shape[1] == rank


@pytest.mark.parametrize(("every", "rank"), [(1_000, 2), (10, 3)], ids=["one task", "a tenth of the tasks"])
@on_most_seeds
def test_a_direction_is_reported_only_if_several_tasks_show_it(every, rank, seed):
    rng, agent = np.random.default_rng(seed), Agent(12, seed)
    basis = random_basis(rng, 12, 3)
    for number in range(200):
        odd = number % every == 150 % every
        theta = basis @ np.r_[rng.normal(0, 0.6, 2), rng.choice([-0.6, 0.6]) * odd]
        for _ in range(100):
            decision = agent.choose()
            agent.observe(decision.id, decision.action @ theta + 0.05 * rng.standard_normal())
        agent.end_task()
    assert agent.representation.rank == rank


@on_most_seeds
def test_short_tasks_do_not_erase_what_long_ones_taught(seed):
    agent, rng = Agent(60, seed), np.random.default_rng(seed)
    basis = np.linalg.qr(rng.standard_normal((60, 6)))[0]
    for tasks, rounds in [(60, 100), (1_500, 3)]:
        for actions in rng.standard_normal((tasks, rounds, 60)):
            rewards = actions @ basis @ rng.standard_normal(6) + rng.normal(0, 2, rounds)
            for action, reward in zip(actions, rewards, strict=True):
                agent.learn(action, reward)
            agent.end_task()
        assert agent.representation.rank == 6


def test_tasks_that_are_never_ended_are_learned_from_nearly_as_soon_as_ended_ones():
    rng, agent = np.random.default_rng(0), Agent(10, 0)
    serve(agent, rng.standard_normal((500, 10)) / 3, rng.standard_normal((600, 10)) / 3, rng)
    waiting = [
        task.state.head["count"] - task.state.head["contributed"] for task in agent._ledger.tasks.values()
    ]
    assert sum(waiting) < 0.15 * 600 * 30
