"""Each published algorithm against its listing."""

import numpy as np
import pytest

from streamrep import Agent, InputError
from streamrep.adapters.synthetic import SCENARIOS, Scenario, random_basis
from streamrep.detectors.moving_window import RewardWindow
from streamrep.detectors.outlier_detection import complement_probes, is_outlier
from streamrep.evaluation.loop import Visit, run, subspace_error
from streamrep.experiments.paper_policies import PAPER_POLICIES
from streamrep.experiments.papers.policy_comparison import in_step
from streamrep.policies import BARON, BOSS, E2TC, ETC, ORLT, PEGE, RepL, RepT, SeqRepL, SubspaceOracle


def play(agent, theta, rounds):
    actions = []
    for _ in range(rounds):
        decision = agent.choose()
        actions.append(decision.action)
        agent.observe(decision.id, decision.action @ theta)
    return np.array(actions)


def roles(agent, thetas, rounds, noise=0.0):
    """How each task was played: l for learning, t for transfer, o for outlier. And the events."""
    rng, played, events = np.random.default_rng(0), "", []
    for theta in np.asarray(thetas, float):
        visit = Visit(0, None, theta, theta[:, None], noise * rng.standard_normal(rounds), announce=False)
        events += [(len(played), sighting.event.kind) for sighting in run(agent, [visit]).sightings]
        played += agent._ledger.tasks[None].state.role[0]
        agent.end_task()
    return played, events


def test_etc_cycles_through_the_scaled_axes_and_commits_on_the_ellipsoid():
    q, theta = np.diag([4.0, 9.0, 16.0]), np.array([1.0, -2.0, 0.5])
    actions = play(Agent(3, policy=ETC(horizon=16), ellipsoid=q), theta, 17)
    np.testing.assert_allclose(actions[:12], np.tile(2 * np.eye(3), (4, 1)))
    np.testing.assert_allclose(actions[12:16], [q @ theta / np.sqrt(theta @ q @ theta)] * 4)
    np.testing.assert_allclose(actions[16], [2, 0, 0])


def test_pege_is_greedy_c_times_in_cycle_c():
    actions = play(Agent(2, policy=PEGE()), np.array([0.6, 0.8]), 12)
    np.testing.assert_allclose(actions[:, 0], [1, 0, 0.6, 1, 0, 0.6, 0.6, 1, 0, 0.6, 0.6, 0.6])


@pytest.mark.parametrize("given", [{}, {"explore_rounds": 80}, {"transfer_rounds": 80}])
def test_e2tc_commits_in_a_short_task(given):
    theta = np.eye(8)[0]
    actions = play(Agent(8, 0, policy=E2TC(horizon=100, rank=8, tasks=2, **given)), theta, 100)
    assert actions[-10:] @ theta == pytest.approx(1)


def test_e2tc_pools_the_first_stages_of_all_tasks():
    stream = Scenario(dim=8, ranks=(2,), tasks=200, rounds=60, noise=0.1).stream(0)
    policy = E2TC(horizon=60, rank=2, tasks=200, explore_rounds=20, transfer_rounds=4)
    agent = Agent(8, 1, policy=policy)
    regret = run(agent, in_step(stream, policy)).regret
    assert subspace_error(agent.representation.basis, stream.bases[0]) < 0.02
    # Even the first tasks lose little beyond their 24 rounds of exploration, at 0.9 each.
    assert np.mean(regret[:10]) < 25


def test_orlt_plays_a_tiny_ellipsoid():
    agent = Agent(2, policy=ORLT(horizon=100, noise=1e30), ellipsoid=1e-290 * np.eye(2))
    assert agent.choose().action * 1e145 == pytest.approx([1, 0])


def test_baron_plays_each_direction_in_one_block():
    agent, theta = Agent(3, 0, policy=BARON(10, 1, 0.0, 6, 2)), np.array([0, 0.6, 0.8])
    np.testing.assert_allclose(play(agent, theta, 10), [*np.repeat(np.eye(3), 2, axis=0), *[theta] * 4])
    second = play(agent, -theta, 10) @ theta
    assert abs(second[:2]) == pytest.approx(1)
    assert second[2:] == pytest.approx(-1)


@pytest.mark.parametrize(
    ("dim", "horizon", "tasks", "p", "first", "second"),
    [(10, 500, 4_000, 0.06786, 500, 66), (2, 4_000, 900, 0.21455, 386, 126), (4, 100, 10, 1.0, 80, 30)],
)
def test_theorem_8_settings(dim, horizon, tasks, p, first, second):
    rank = min(3, dim)
    policy = BARON(horizon, rank, tasks=tasks)
    assert policy.chance_to_explore(1, dim) == pytest.approx(p, rel=1e-4)
    assert policy.rounds_to_explore(1, dim) == first
    agent = Agent(dim, 0, policy=BARON(horizon, rank, p=0, explore_rounds=dim))
    roles(agent, [np.ones(dim)], dim)
    agent.choose()
    assert agent._ledger.tasks[None].state.exploration.length == second


def test_baron_explores_its_share_of_tasks():
    thetas = [[1, 0]] * 1_000
    assert roles(Agent(2, 0, policy=BARON(4, 1, p=0.2)), thetas, 4)[0].count("l") == pytest.approx(
        200, abs=35
    )
    expected = sum(min(1, (8 / n**2) ** (1 / 3)) for n in range(1, 1_001))
    assert roles(Agent(2, 0, policy=BARON(4, 1)), thetas, 4)[0].count("l") == pytest.approx(expected, abs=18)


@pytest.mark.parametrize(("schedule", "played"), [("triangular", "ltlttltttlt"), ("squares", "llttlttttlt")])
def test_seqrepl_schedules(schedule, played):
    assert (
        roles(Agent(2, policy=SeqRepL(horizon=9, rank=1, schedule=schedule)), [[1, 0]] * 11, 9)[0] == played
    )


def test_rewards_that_come_after_the_task_still_teach():
    agent, theta = Agent(3, 0, policy=BARON(10, 1, 0.1, 6, 2)), np.array([0, 0.6, 0.8])
    decisions = [agent.choose() for _ in range(10)]
    agent.end_task()
    for decision in reversed(decisions):
        assert agent.observe(decision.id, decision.action @ theta) == ()
    assert abs(agent.representation.basis[:, 0]) == pytest.approx(theta)


def test_a_task_that_is_only_logged_teaches():
    agent, theta = Agent(3, 0, policy=BARON(10, 1)), np.array([0, 0.6, 0.8])
    for x in np.random.default_rng(0).standard_normal((5, 3)):
        agent.learn(x, x @ theta)
    agent.end_task()
    assert abs(agent.representation.basis[:, 0]) == pytest.approx(theta)


def test_boss_has_its_authors_constants_and_finds_the_planted_subspace():
    truth = random_basis(np.random.default_rng(0), 10, 3)
    agent = Agent(10, 1, policy=BOSS(horizon=2_000, rank=3, p=0.5, experts=300, true_basis=truth))
    learner = agent._ledger.learner
    assert (learner.radius, 2_000 - learner.cost) == pytest.approx((0.607, 1_005), rel=1e-3)
    roles(agent, np.tile(truth.T, (5, 1)), 2_000)
    assert subspace_error(agent.representation.basis, truth) == pytest.approx(0)


def test_boss_does_not_draw_the_truth_from_a_stream_with_the_same_seed():
    stream = SCENARIOS["adversarial"].stream(0)
    experts = Agent(10, 0, policy=BOSS(horizon=500, rank=3, experts=20))._ledger.learner.experts
    assert min(subspace_error(basis, stream.bases[-1]) for basis in experts.transpose(1, 2, 0)) > 0.1


def test_probes_are_orthonormal_and_outside_the_basis():
    rng = np.random.default_rng(0)
    basis = random_basis(rng, 7, 3)
    whole = np.vstack([complement_probes(basis, 99, rng), basis.T])
    np.testing.assert_allclose(whole @ whole.T, np.eye(7), atol=1e-12)


@pytest.mark.parametrize(("size", "outlier"), [(0.04, True), (0.06, False), (0.14, False), (0.16, True)])
def test_the_outlier_interval_has_two_sides(size, outlier):
    assert is_outlier(np.full(9, size), noise=0.1, tolerance=0.5) is outlier


def test_the_window_alarms_where_the_formula_says():
    rewards = np.random.default_rng(0).standard_normal(400) + 2.5 * (np.arange(400) >= 300)
    shifts = {t: rewards[t - 10 : t].mean() - rewards[: t - 10].mean() for t in range(20, 401)}
    first = next(t for t, shift in shifts.items() if abs(shift) > 4 / (t - 10) ** 0.5 + 4 / 10**0.5)
    assert 300 < first < 311
    assert RewardWindow.of(10, 4.0).scan(rewards) == (first, pytest.approx(shifts[first]))


@pytest.mark.parametrize("rank", [1, 3, 5])
def test_repl_selects_the_rank(rank):
    stream = Scenario(dim=12, ranks=(rank,), tasks=60, rounds=100, noise=0.3).stream(0)
    agent = Agent(12, policy=RepL(horizon=100, noise=0.3))
    run(agent, stream)
    assert agent.representation.rank == rank
    assert subspace_error(agent.representation.basis, stream.bases[0]) < 0.03


def test_orlt_follows_its_cycles_and_needs_consecutive_outliers():
    policy = ORLT(horizon=100, noise=0.01, learn_tasks=2, tolerance=3, threshold=9)
    old, new = np.eye(6)[:2]
    thetas = [old] * 8 + [new, old, new, old] + [new] * 7
    agent = Agent(6, 0, policy=policy)
    played, events = roles(agent, thetas, 100, noise=0.01)
    assert played == "lltllttl" + "olot" + "oo" + "lltll"
    assert events == [(13, "representation_switch")]
    assert abs(agent.representation.basis.T @ new) == pytest.approx([1], abs=1e-3)


def test_orlt_finds_both_kinds_of_switch_unannounced():
    stream = SCENARIOS["switching"].but(ranks=(2, 4, 2), tasks=150).stream(0)
    agent = Agent(20, 1, policy=PAPER_POLICIES["orlt"](stream))
    result = run(agent, stream)
    found = [sighting.number for sighting in result.seen("representation_switch")]
    assert found == pytest.approx([55, 105], abs=3)
    assert sum(sighting.round <= 20 for sighting in result.seen("task_switch")) > 125
    assert len(result.seen("task_switch")) < 153
    assert agent.representation.rank == 2


@pytest.mark.parametrize(
    ("build", "words"),
    [
        (lambda: BARON(500, 3, explore_rounds=1_000), "explore_rounds is 1,000"),
        (lambda: BARON(500, 3, explore_rounds=9), "explore_rounds is 9"),
        (lambda: BARON(500, 3, transfer_rounds=2), "transfer_rounds is 2"),
        (lambda: BARON(500, 11), "rank is 11"),
        (lambda: BARON(500, 3, p=1.5), "p: "),
        (lambda: BARON(0, 3), "horizon: "),
        (lambda: BARON(500, 3, tau=3), "tau: "),
        (lambda: ETC(horizon=5), "horizon is 5"),
        (lambda: ORLT(horizon=500), "noise: "),
        (lambda: ORLT(horizon=500, noise=0), "noise: "),
        (lambda: E2TC(horizon=50, rank=2, tasks=9, explore_rounds=30, transfer_rounds=30), "plus"),
        (lambda: E2TC(horizon=10**9, rank=2, tasks=1, explore_rounds=10**8), "explore_rounds × dim"),
        (lambda: RepT(horizon=50, basis=np.eye(3)), "basis must have one row"),
        (lambda: RepT(horizon=50, basis=np.zeros((10, 2))), "basis: "),
        (lambda: RepT(horizon=50, basis=np.full((10, 2), np.nan)), "finite"),
        (lambda: SubspaceOracle(horizon=50, bases=[np.eye(10)], schedule=[0, 1]), "schedule"),
        (lambda: BOSS(horizon=50, rank=3, experts=10**8), "experts"),
        (lambda: BOSS(horizon=50, rank=3, true_basis=np.eye(10, 2)), "true_basis"),
    ],
)
def test_senseless_settings_are_refused_by_name(build, words):
    with pytest.raises(InputError, match=words):
        Agent(10, policy=build())
