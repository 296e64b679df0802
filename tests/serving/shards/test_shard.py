"""The shards' logic, without Ray: actors are replaced by plain objects that can crash on cue."""

import numpy as np
import pytest
from scipy.sparse import csr_array
from slow import slow

from streamrep import InputError, StateError
from streamrep.adapters.ray import ShardedAgent
from streamrep.evaluation.loop import subspace_error
from streamrep.serving.shards.agent import shard_of

DIM = 8

pytestmark = pytest.mark.usefixtures("plain_actors")


def serve(agent, basis, users, rounds=12):
    """Groups of 40 users, each for `rounds` batches. Returns every choice and event."""
    rng, choices, events = np.random.default_rng(users[0]), [], []
    for start in range(0, len(users), 40):
        names = users[start : start + 40]
        thetas = rng.standard_normal((len(names), basis.shape[1])) @ basis.T
        for _ in range(rounds):
            made = agent.choose_many(rng.standard_normal((6, DIM)).round(2), names)
            rewards = np.sum(thetas * [d.action for d in made], axis=1) + rng.normal(0, 0.1, len(names))
            events += agent.observe_many([d.id for d in made], rewards)
            choices += [(d.id, d.index) for d in made]
    return choices, events


def test_the_hash_is_fixed_for_good_and_even():
    assert [shard_of(task, 1_000) for task in ("ana", "é", 7, "7", None)] == [909, 151, 255, 621, 915]
    assert np.bincount([shard_of(4 * user, 4) for user in range(4_000)]).min() > 900


@slow
def test_all_shards_learn_one_representation_and_its_switch_is_told_once(tmp_path):
    first, second = np.eye(DIM)[:, :2], np.eye(DIM)[:, 4:6]
    with ShardedAgent(tmp_path, DIM, 0, shards=3) as agent:
        serve(agent, first, range(280))
        _, events = serve(agent, second, range(1_000, 1_160))
        agent.merge()
        assert [event.kind for event in events].count("representation_switch") == 1
        assert subspace_error(agent.representation.basis, second) < 0.05
        for shard in agent._actors.shards:
            assert subspace_error(shard.representation().basis, agent.representation.basis) < 1e-6


@slow
def test_crashes_after_any_call_change_no_decision(tmp_path):
    basis, rng = np.eye(DIM)[:, :2], np.random.default_rng(0)
    with ShardedAgent(tmp_path / "calm", DIM, 0, shards=2, merge_every=40) as calm:
        expected = serve(calm, basis, range(80), 5)[0], calm.stats, calm.representation.basis.tolist()
    with ShardedAgent(tmp_path / "rough", DIM, 0, shards=2, merge_every=40) as rough:
        rough._actors.crashes = lambda: rng.random() < 0.4
        assert (
            serve(rough, basis, range(80), 5)[0],
            rough.stats,
            rough.representation.basis.tolist(),
        ) == expected


def test_decisions_come_back_in_order_for_every_form_of_candidates(tmp_path, caplog):
    names, sets = ["ana", 1, "ben", 2, "ana"], np.random.default_rng(0).normal(size=(5, 3, DIM))
    ragged = [rows[: 1 + place % 3] for place, rows in enumerate(sets)]
    with ShardedAgent(tmp_path, DIM, 0, shards=3) as agent:
        for given, each in [
            (sets, sets),
            (sets.tolist(), sets),
            (ragged, ragged),
            (list(map(csr_array, sets)), sets),
            (csr_array(sets[0]), [sets[0]] * 5),
        ]:
            made = agent.choose_many(given, names)
            assert [decision.task for decision in made] == names
            np.testing.assert_array_equal(
                [d.action for d in made], [each[p][d.index] for p, d in enumerate(made)]
            )
        np.testing.assert_allclose([np.linalg.norm(d.action) for d in agent.choose_many(None, names)], 1)
        decision = agent.choose(sets[0], task="ben")
        assert agent.observe(decision.id, 1.0) == ()
        (repeat,) = agent.observe(decision.id, 1.0)
        assert (repeat.kind, repeat.evidence["decision"]) == ("ignored_reward", decision.id)
        assert caplog.records[-1].event is repeat
        agent.end_task("ben")
        assert (agent.stats.decisions, agent.stats.rewards, agent.stats.tasks) == (31, 1, 3)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (
            lambda agent, ids: agent.choose_many([np.eye(DIM)] * 7 + [np.eye(DIM) * np.nan], range(8)),
            "finite",
        ),
        (lambda agent, ids: agent.choose_many([np.eye(DIM)] * 7, range(8)), "7 sets for 8 tasks"),
        (lambda agent, ids: agent.choose_many([[[1], [1, 2]]], [0]), "rectangular"),
        (lambda agent, ids: agent.choose_many(np.eye(DIM), [*range(8), 1.5]), "task must be"),
        (lambda agent, ids: agent.choose_many(np.eye(DIM), "ana"), "tasks"),
        (lambda agent, ids: agent.choose_many(np.eye(DIM), range(10**12)), "at most 10,000"),
        (lambda agent, ids: agent.observe_many([*ids, 999], [1.0] * 9), "never issued"),
        (lambda agent, ids: agent.observe_many(ids, [1.0] * 7 + [np.inf]), "finite"),
        (lambda agent, ids: agent.observe_many(ids, [1.0]), "one for each id"),
    ],
)
def test_a_bad_batch_changes_no_shard(tmp_path, call, cause):
    with ShardedAgent(tmp_path, DIM, 0, shards=2) as agent:
        ids = [decision.id for decision in agent.choose_many(np.eye(DIM), range(8))]
        before = agent.stats
        with pytest.raises(InputError, match=cause):
            call(agent, ids)
        assert agent.stats == before


def test_a_folder_resumes_and_refuses_another_layout_or_a_second_user(tmp_path):
    with ShardedAgent(tmp_path, DIM, 0, shards=2) as agent:
        decision = agent.choose(np.eye(DIM), task="ana")
        with pytest.raises(StateError, match="in use"):
            ShardedAgent(tmp_path, DIM, 0, shards=2)
    with pytest.raises(StateError, match="closed"):
        agent.choose(np.eye(DIM))
    with pytest.raises(InputError, match="started with 2 shards, not 3"):
        ShardedAgent(tmp_path, DIM, 0, shards=3)
    with pytest.raises(InputError, match="started with dim"):
        ShardedAgent(tmp_path, DIM + 1, 0, shards=2)
    with ShardedAgent(tmp_path, DIM, 0, shards=2) as agent:
        assert agent.observe(decision.id, 1.0) == ()
        assert (agent.stats.rewards, agent.stats.pending) == (1, 0)
