"""`choose_many` and `observe_many` do what a loop of single calls does."""

import copy
import gc
import weakref

import numpy as np
import pytest
from scipy.sparse import csr_array
from slow import slow

from streamrep import Agent, InputError, policies
from streamrep.adapters.synthetic import Scenario
from streamrep.evaluation.loop import run, subspace_error

STREAM = Scenario(dim=6, ranks=(2,), tasks=150, rounds=20, noise=0.2, candidates=12).stream(8)
VISITS = list(STREAM)
SETS = VISITS[0].candidates[:5]
NAMES = ["ana", 0, None, "ana", "bo"]


@pytest.fixture
def agent():
    agent = Agent(6, 8, min_exploration=0.1)
    run(agent, VISITS)
    for name in NAMES[:3]:
        agent.learn(SETS[0, 0], 1.0, name)
    return agent


def described(decisions):
    return [(d.id, d.index, d.propensity, d.task, d.action.tolist()) for d in decisions]


@pytest.mark.parametrize(
    ("given", "each"),
    [
        (SETS[0], [SETS[0]] * 5),
        (SETS, SETS),
        ([rows[: 3 + k] for k, rows in enumerate(SETS)],) * 2,
        (csr_array(SETS[0]), [csr_array(SETS[0])] * 5),
    ],
    ids=["one set", "a set each", "uneven sets", "sparse"],
)
def test_a_batch_decides_as_a_loop_does(agent, given, each):
    twin = copy.deepcopy(agent)
    singly = [twin.choose(rows, name) for rows, name in zip(each, NAMES, strict=True)]
    assert described(agent.choose_many(given, NAMES)) == described(singly)


def test_a_large_batch_on_one_set_decides_as_a_loop_does(agent):
    twin, names = copy.deepcopy(agent), [*NAMES, *range(1, 40)]
    assert described(agent.choose_many(SETS[0], names)) == described(twin.choose(SETS[0], n) for n in names)


@slow
@pytest.mark.parametrize(
    "between",
    [
        lambda agent, ids: None,
        lambda agent, ids: agent.end_task(3),
        lambda agent, ids: agent.observe(ids[2], 1.0),
        lambda agent, ids: agent.observe_many(ids[:10], np.ones(10)),
        lambda agent, ids: agent.choose(SETS[0], 3),
        lambda agent, ids: agent.choose_many(SETS[0], range(10, 30)),
        lambda agent, ids: agent.advance(1.0),
        lambda agent, ids: [agent.learn(SETS[0, 0], reward, 3) for reward in [0.0] * 30 + [2.0] * 9],
    ],
    ids=["nothing", "an end", "a reward", "some rewards", "a choice", "a batch", "time", "a task switch"],
)
@pytest.mark.parametrize("limits", [{}, {"max_pending": 15}, {"max_tasks": 15}])
def test_a_batch_that_awaits_its_rewards_goes_on_as_its_saved_copy_does(between, limits):
    agent, twin = Agent(6, 8, **limits), Agent(6, 8, **limits)
    results = []
    for one in (agent, twin):
        run(one, VISITS[:20])
        ids = [decision.id for decision in one.choose_many(SETS[0], range(20))]
        one = one if one is agent else copy.deepcopy(one)
        between(one, ids)
        events = one.observe_many(ids, np.linspace(-1, 1, 20))
        results.append((events, one.stats, described(one.choose_many(SETS[1], range(20)))))
    assert results[0] == results[1]
    assert results[0][1].rewards + results[0][1].expired_decisions >= 400 + 20


@slow
def test_visitors_among_regulars_do_not_pile_up_in_the_state():
    agent, rng = Agent(6, 0, max_tasks=1_000), np.random.default_rng(0)
    for step in range(40_000):
        agent.learn(
            rng.standard_normal(6), rng.standard_normal(), step % 300 if step % 3 else f"visitor {step}"
        )
    assert len(agent._ledger.learner.waiting) < 500


def test_batches_learn_as_well_as_a_loop():
    lost = []
    for batched in (True, False):
        agent, total = Agent(6, 8), 0.0
        for start, turn in np.ndindex(5, 20):
            visits = VISITS[30 * start : 30 * start + 30]
            sets = np.array([visit.candidates[turn] for visit in visits])
            pairs = list(zip(visits, agent.choose_many(sets, [v.number for v in visits]), strict=True))
            ids, rewards = [d.id for _, d in pairs], [d.action @ v.theta + v.noise[turn] for v, d in pairs]
            agent.observe_many(ids, rewards) if batched else list(map(agent.observe, ids, rewards))
            total += sum((v.candidates[turn] @ v.theta).max() - d.action @ v.theta for v, d in pairs)
        assert (agent.stats.rewards, agent.stats.pending) == (3_000, 0)
        assert subspace_error(agent.representation.basis, STREAM.bases[0]) < 0.05
        lost.append(total)
    assert lost[0] < 1.15 * lost[1]


def test_a_reward_repeated_within_a_batch_counts_once(agent):
    ids, before = [decision.id for decision in agent.choose_many(SETS, NAMES)], agent.stats.rewards
    events = agent.observe_many([*ids, ids[1]], np.zeros(6))
    assert [event.evidence for event in events if event.kind == "ignored_reward"] == [{"decision": ids[1]}]
    assert agent.stats.rewards == before + 5


def test_one_bad_entry_refuses_the_whole_batch(agent):
    twin, spoiled = copy.deepcopy(agent), SETS.copy()
    spoiled[-1, -1, -1] = np.nan
    with pytest.raises(InputError, match="candidates"):
        agent.choose_many(spoiled, NAMES)
    decisions = agent.choose_many(SETS, NAMES)
    assert described(decisions) == described(twin.choose_many(SETS, NAMES))
    with pytest.raises(InputError, match="rewards"):
        agent.observe_many([decision.id for decision in decisions], [0, 0, 0, 0, np.inf])
    assert agent.stats == twin.stats


def test_new_tasks_give_the_cycle_collector_no_work_and_are_still_freed(agent):
    gc.collect()
    before = len(gc.get_objects())
    for start in range(0, 5_000, 100):
        decisions = agent.choose_many(SETS[0], range(start, start + 100))
        agent.observe_many([decision.id for decision in decisions], SETS[0, :, 0].repeat(9)[:100])
    gc.collect()
    assert len(gc.get_objects()) - before < 2_000
    fresh = Agent(6, 0)
    fresh.learn(SETS[0, 0], 1.0, "ana")
    memory = weakref.ref(fresh._ledger.tasks["ana"].state.memory)
    del fresh
    assert memory() is None


def test_a_detector_that_refers_to_its_agent_does_not_leak_it():
    class Own:
        def start(self):
            return self

        def update(self, residual):
            return 0

    detector = Own()
    detector.agent = Agent(6, 0, policy=policies.Adaptive(detector=detector))
    detector.agent.learn(SETS[0, 0], 1.0, "ana")
    alive = weakref.ref(detector.agent)
    del detector
    gc.collect()
    assert alive() is None
