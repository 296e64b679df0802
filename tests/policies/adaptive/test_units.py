"""Learning does not depend on the units of features and rewards, and survives wild values."""

import os
import subprocess
import sys

import numpy as np
import pytest
from slow import slow

from streamrep import Agent
from streamrep.adapters.synthetic import Scenario

VISITS = list(Scenario(dim=8, ranks=(2,), tasks=600, rounds=25, noise=0.3, candidates=20).stream(5))


def regrets(features=lambda rows: rows, reward=lambda value, step: value):
    """Each task's regret in the plain units, and the kinds of the events."""
    agent, lost, kinds = Agent(features(VISITS[0].candidates[0]).shape[1], 5), [], []
    for visit in VISITS:
        lost.append(0.0)
        for rows, noise in zip(visit.candidates, visit.noise, strict=True):
            decision, values = agent.choose(features(rows), task=visit.number), rows @ visit.theta
            events = agent.observe(decision.id, reward(values[decision.index] + noise, decision.id))
            kinds += [event.kind for event in events]
            lost[-1] += values.max() - values[decision.index]
        agent.end_task(visit.number)
    return np.array(lost), kinds


@pytest.fixture(scope="module")
def plain():
    return regrets()[0]


@slow
@pytest.mark.parametrize("factor", [1e6, 1e-6, 10.0 ** np.arange(-4, 4)], ids=["large", "small", "uneven"])
def test_features_may_have_any_scale(factor, plain):
    assert regrets(features=lambda rows: rows * factor)[0].sum() < 1.1 * plain.sum()


@slow
@pytest.mark.parametrize(("factor", "shift"), [(1e6, 0), (1e-6, 0), (1, 3), (1, -1e6)])
def test_rewards_may_have_any_scale_and_offset(factor, shift, plain):
    assert regrets(reward=lambda value, _: value * factor + shift)[0].sum() < 1.1 * plain.sum()


def test_small_columns_are_learned_beside_two_equal_huge_ones_and_an_empty_one(plain):
    extra = np.tile([1e8, 1e8, 0.0], (20, 1))
    assert regrets(features=lambda rows: np.hstack([extra, rows]))[0][300:].sum() < 1.2 * plain[300:].sum()


@slow
@pytest.mark.parametrize("when", [0, 5, 40, 3_010])
def test_one_wild_reward_is_reported_and_does_no_lasting_harm(when, plain):
    lost, kinds = regrets(reward=lambda value, step: 1e12 if step == when else value)
    assert "outlier_reward" in kinds
    assert lost[125:].sum() < 1.1 * plain[125:].sum()


@pytest.mark.parametrize("factor", [1e3, 1e-3])
def test_a_lasting_change_of_scale_is_learned(factor, plain):
    lost, _ = regrets(reward=lambda value, step: value * factor if step >= 3_000 else value)
    assert lost[400:].sum() < 1.15 * plain[400:].sum()


@slow
def test_an_action_chosen_200_000_times_is_left_once_its_reward_drops():
    agent, rows, rng = Agent(3, 6), np.eye(3), np.random.default_rng(6)

    def choices(means, rounds):
        for noise in rng.normal(0, 0.1, rounds).tolist():
            decision = agent.choose(rows)
            agent.observe(decision.id, means[decision.index] + noise)
            yield decision.index

    assert list(choices([1.0, 0.5, 0.2], 202_000)).count(0) > 200_000
    assert list(choices([0.0, 0.5, 0.2], 150))[50:].count(1) > 80


def test_no_global_setting_is_changed():
    code = """
import gc, os, numpy as np
def settings():
    collector = gc.isenabled(), gc.get_threshold()
    return dict(os.environ), np.geterr(), np.random.get_state()[1].tolist(), collector
before = settings()
import streamrep
agent = streamrep.Agent(4, 0)
for turn in range(300):
    agent.observe(agent.choose(np.eye(4), task=turn // 30).id, turn % 3)
assert settings() == before
"""
    unpinned = {name: value for name, value in os.environ.items() if not name.endswith("_NUM_THREADS")}
    done = subprocess.run([sys.executable, "-c", code], env=unpinned, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
