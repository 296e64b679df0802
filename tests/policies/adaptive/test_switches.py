"""Changes of a task and of the representation are caught, and steady streams raise no alarm."""

from dataclasses import replace

import numpy as np
import pytest
from slow import on_most_seeds, slow

from streamrep import Agent, detectors, policies
from streamrep.adapters.synthetic import SCENARIOS, Scenario
from streamrep.evaluation.loop import run, subspace_error
from streamrep.experiments.simulation import Recorder

LONG_VISITS = Scenario(dim=10, ranks=(2,), tasks=240, rounds=150, noise=0.1)


def recorded(shape, seed, policy="adaptive"):
    recorder = Recorder(shape, policy, seed)
    return recorder.play(), recorder.agent


def steady(agent, rewards, task=None):
    """The round, from 1, and the event of each task switch on one unchanging action."""
    seen = [agent.learn([1.0, 0.0], reward, task) for reward in rewards]
    return [(turn, e) for turn, events in enumerate(seen, 1) for e in events if e.kind == "task_switch"]


@slow
@pytest.mark.parametrize("task", [None, "ana"])
@pytest.mark.parametrize("shift", [-4, 4])
@pytest.mark.parametrize(
    ("detector", "within"), [(detectors.Cusum(), 4), (detectors.ADWIN(), 30), (detectors.PageHinkley(), 10)]
)
@pytest.mark.parametrize("seed", range(3))
def test_each_detector_catches_a_rise_or_a_fall(detector, within, shift, task, seed):
    agent, rng = Agent(2, seed, policy=policies.Adaptive(detector=detector)), np.random.default_rng(seed)
    steady(agent, rng.normal(0, 1, 600), task)
    turn, event = steady(agent, rng.normal(shift, 1, 40), task)[0]
    assert turn <= within
    assert (event.task, event.step) == (task, 600 + turn)
    assert ("above" if shift > 0 else "below") in event.reason


def test_without_a_detector_no_switch_is_reported():
    rewards = np.random.default_rng(0).normal(np.repeat([0, 4], 300), 1)
    assert not steady(Agent(2, 0, policy=policies.Adaptive(detector=None)), rewards)


@pytest.mark.parametrize(
    ("draw", "allowed"),
    [
        (lambda rng: rng.standard_normal(60_000), 3),
        (lambda rng: rng.standard_t(4, 60_000), 12),
        (lambda rng: rng.random(60_000) < 0.3, 12),
        (lambda rng: rng.random(60_000) < 0.02, 12),
    ],
    ids=["gaussian", "heavy tails", "clicks", "rare clicks"],
)
@on_most_seeds
def test_an_unchanging_task_seldom_raises_an_alarm(draw, allowed, seed):
    assert len(steady(Agent(2, seed), draw(np.random.default_rng(seed)).astype(float).tolist())) <= allowed


@on_most_seeds
def test_unannounced_switches_of_both_kinds_are_caught_promptly(seed):
    trial, _ = recorded(LONG_VISITS.but(ranks=(2, 3, 2), announce=False), seed)
    switches, large = trial.representation_switches, trial.large_task_switches
    assert (switches.found, switches.extra) == (2, 0)
    assert max(switches.delays) <= 5
    assert trial.segment_ranks == [2, 3, 2]
    assert large.found >= 0.98 * large.true > 100
    assert np.median(large.delays) <= 3


@on_most_seeds
def test_a_switch_among_interleaved_tasks_is_caught(seed):
    shape = Scenario(dim=12, ranks=(2, 2), tasks=1_000, rounds=30, noise=0.2, candidates=30, open_tasks=50)
    trial, _ = recorded(shape.but(announce=False), seed)
    assert (trial.representation_switches.found, trial.representation_switches.extra) == (1, 0)
    assert trial.errors[-1] < 0.05


@slow
@pytest.mark.parametrize("seed", range(3))
def test_a_few_odd_tasks_are_no_switch(seed):
    trial, agent = recorded(LONG_VISITS.but(tasks=600, outliers=0.02), seed)
    assert agent.stats.representation_switches == 0
    assert trial.errors[-1] < 0.01


def events_after_a_change(seed, draw):
    """230 tasks of rank 2, and then 30 that `draw` makes of such a task and four axes."""
    agent, rng, kinds = Agent(20, seed), np.random.default_rng(seed), []
    axes = np.linalg.qr(rng.standard_normal((20, 4)))[0]
    for number, angle in enumerate(rng.uniform(0, 2 * np.pi, 260)):
        w = np.array([np.cos(angle), np.sin(angle)])
        theta = axes[:, :2] @ w if number < 230 else axes @ draw(w, rng)
        for noise in rng.normal(0, 0.1, 100):
            decision = agent.choose()
            kinds += [event.kind for event in agent.observe(decision.id, decision.action @ theta + noise)]
        kinds += [event.kind for event in agent.end_task()]
    return [kind for kind in kinds if kind != "task_switch"]


@slow
@pytest.mark.parametrize("seed", range(5))
def test_a_new_subspace_with_twice_the_overlap_that_chance_gives_is_a_switch(seed):
    found = events_after_a_change(seed, lambda w, _: np.r_[0.2**0.5 * w, 0.8**0.5 * w])
    assert found == ["representation_switch"]


@slow
def test_a_new_direction_is_no_switch():
    """Whether it is announced as growth so soon depends on the seed."""
    for seed in range(3):
        kinds = events_after_a_change(seed, lambda w, rng: np.r_[0.75 * w, rng.choice([-0.66, 0.66]), 0])
        assert set(kinds) <= {"representation_growth"}


@on_most_seeds
def test_a_subspace_that_gains_a_direction_grows(seed):
    trial, agent = recorded(SCENARIOS["adversarial"].but(ranks=(1, 2), tasks=750), seed)
    assert [kind for kind, _ in trial.alarms] == ["representation_growth"]
    assert (trial.segment_ranks, agent.stats.representations) == ([1, 2], 1)


@on_most_seeds
def test_a_lasting_minority_that_fits_nothing_is_learned(seed):
    stream = LONG_VISITS.but(ranks=(2, 2), tasks=1_200, rounds=60, order="mixed").stream(seed)
    stream.labels[:] = (np.random.default_rng(seed).random(1_200) < 0.12) * (np.arange(1_200) >= 300)
    regret, minority = np.array(run(Agent(10, seed), stream).regret), np.flatnonzero(stream.labels)
    assert regret[minority[-12:]].mean() < 0.5 * regret[minority[:10]].mean()


@slow
@pytest.mark.parametrize("seed", range(3))
def test_a_returning_representation_is_not_relearned(seed):
    trial, agent = recorded(LONG_VISITS.but(ranks=(2, 2), blocks=4), seed)
    assert (trial.representation_switches.found, agent.stats.representations) == (3, 2)
    assert sum(trial.regret[180:200]) < 0.7 * sum(trial.regret[60:80])


@on_most_seeds
def test_a_mixed_population_gets_a_representation_each(seed):
    shape = LONG_VISITS.but(ranks=(2, 2, 2), order="mixed", tasks=400, rounds=400)
    (trial, agent), (union, _) = recorded(shape, seed), recorded(shape, seed, "oracle-union")
    assert agent.stats.representations == 3
    assert sum(trial.regret[200:]) < sum(union.regret[200:])


@on_most_seeds
def test_slow_drift_is_followed(seed):
    stream, agent = LONG_VISITS.but(ranks=(4,), tasks=800).stream(seed), Agent(10, seed)
    start, end = np.split(stream.bases[0], 2, axis=1)

    def turned(visit):
        angle = np.pi / 2 * visit.number / 800
        basis = np.cos(angle) * start + np.sin(angle) * end
        return replace(visit, theta=basis @ (start.T @ visit.theta))

    run(agent, map(turned, stream))
    assert subspace_error(agent.representation.basis[:, :2], end) < 0.2
