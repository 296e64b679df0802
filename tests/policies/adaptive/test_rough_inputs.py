"""Features and rewards as they really come. The worlds are those of benchmarks/rough_inputs.py."""

import sys
from pathlib import Path

import numpy as np
import pytest
from slow import slow

from streamrep import Agent, policies

sys.path.append(str(Path(__file__).parents[3] / "benchmarks"))
from rough_inputs import CASES, shop


def share(case, *policy):
    return np.mean([case(seed, *policy) for seed in (100, 101)])


@pytest.fixture(scope="module")
def clean():
    return share(shop)


@slow
@pytest.mark.parametrize(
    "name",
    [
        "Features + 100",
        "A column of years and one of timestamps",
        "Mixed units, after a choice on the ball",
        "The third reward is 300",
    ],
)
def test_it_learns_as_from_clean_input(name, clean):
    assert share(CASES[name]) > 0.9 * clean


def test_skewed_rewards_are_learned_better_than_by_a_model_for_each_user():
    assert share(CASES["Log-normal rewards"]) > share(CASES["Log-normal rewards"], policies.LinUCB())


@slow
@pytest.mark.parametrize("tasks", ["one task", "many tasks"])
def test_an_arm_that_comes_late_is_taken_up(tasks):
    assert min(CASES[f"The best arm comes late, {tasks}"](seed) for seed in range(103, 107)) > 0.8


def test_conditioning_survives_a_save(tmp_path):
    rng, agent = np.random.default_rng(0), Agent(3, 0)
    rows, rewards = 2_000 + rng.normal(size=(9, 3)), rng.lognormal(0, 2, 300)

    def play(agent, rewards):
        for reward in rewards:
            decision = agent.choose(rows)
            assert (decision.action == rows[decision.index]).all()
            agent.observe(decision.id, reward)
            yield decision.index

    list(play(agent, rewards[:50]))
    agent.save(tmp_path / "agent")
    assert list(play(Agent.load(tmp_path / "agent"), rewards[50:])) == list(play(agent, rewards[50:]))


def test_late_rewards_around_a_switch_go_to_the_task_that_they_fit():
    agent, rng, rows = Agent(1, 0), np.random.default_rng(0), np.ones((1, 1))
    for task in range(60):
        for reward in rng.normal(rng.normal(0, 3), 0.3, 40):
            agent.observe(agent.choose(rows, task).id, reward)
    for reward in rng.normal(-3, 0.3, 40):
        agent.observe(agent.choose(rows).id, reward)
    old, new, *rest = [agent.choose(rows).id for _ in range(12)]
    events = [event for number in rest for event in agent.observe(number, rng.normal(3, 0.3))]
    assert [event.kind for event in events] == ["task_switch"]
    state = agent._ledger.tasks[None].state
    rounds = int(state.head["rounds"])
    assert (agent.observe(old, -3.0), state.head["rounds"]) == ((), rounds)
    assert (agent.observe(new, 3.0), state.head["rounds"]) == ((), rounds + 1)
    assert agent.stats.rewards == 61 * 40 + 12


def test_rare_clicks_in_short_visits_raise_few_alarms():
    agent, rng = Agent(5, 0), np.random.default_rng(0)
    for visit in range(3_000):
        for rows, click in zip(rng.normal(size=(30, 10, 5)), rng.random(30) < 0.004, strict=True):
            agent.observe(agent.choose(rows, visit).id, float(click))
        agent.end_task(visit)
    assert agent.stats.task_switches <= 18
