import itertools
import os
import threading

import numpy as np
import pytest
from scipy import sparse
from serving.folders import crashed, full_disk, unanswered

from streamrep import Agent, InputError, Recommender, StateError
from streamrep.adapters.journal import Journal
from streamrep.storage import decision_log, files, statefile

ROWS = np.eye(3)
EITHER_LOG = pytest.mark.parametrize("keep_log", [True, False], ids=["kept", "trimmed"])


def exercise(model, seed, steps=25):
    """Every kind of call. Returns what came back."""
    rng, seen = np.random.default_rng(seed), []
    for step in range(steps):
        rows, task = rng.normal(size=(4, 3)), ["ana", 7, None, "\ud800é"][step % 4]
        decisions = [
            model.choose(rows, task),
            model.choose(sparse.csr_array(rows * (rows > 0)), task),
            model.choose(task=task),
            *model.choose_slate(rows, 3, task),
            *model.choose_many(rows, ["bo", task]),
            *model.choose_many([rows, rows[:2]], [task, "cy"]),
        ]
        with pytest.raises(InputError):
            model.choose(rows * np.nan, "nobody")
        events = model.observe(decisions[step % 10].id, rng.normal())
        events += model.observe_many([decisions[4].id, decisions[4].id, 0], rng.normal(size=3))
        events += model.learn(rows[0], 1, task) + model.learn(sparse.csr_array(rows[:1]), 0, "di")
        events += model.end_task("bo") if step % 3 == 0 else ()
        seen += [*map(repr, decisions), *events]
    return seen


def shop_calls(model, seed):
    rng, seen = np.random.default_rng(seed), []
    for step in range(12):
        user, item = step % 4, f"new{seed}-{step}"
        model.add_items([item], rng.normal(size=(1, 6)) if "dense" in model_items(model) else None)
        slate = model.recommend(user, 2, exclude=["a"], skip_seen=True)
        seen += [slate, model.feedback(user, item, 1), [model.feedback(user, p.item, 0) for p in slate[:1]]]
        model.retire_items([item])
    return seen


def model_items(model):
    return getattr(model, "recommender", model).items


def test_a_journal_answers_as_its_agent_would(folder):
    with Journal(folder, Agent(3, 0, min_exploration=0.3)) as journal:
        assert exercise(journal, 0) == exercise(Agent(3, 0, min_exploration=0.3), 0)


@EITHER_LOG
@pytest.mark.parametrize("checkpoint_bytes", [1, 10**9])
def test_recovery_goes_on_exactly_as_the_original_does(folder, checkpoint_bytes, keep_log):
    agent = Agent(
        3, 0, min_exploration=0.3, max_pending=30, reward_timeout=20, task_timeout=25, default_reward=0
    )
    clock = itertools.count(1000.0)
    with Journal(
        folder, agent, keep_log=keep_log, checkpoint_bytes=checkpoint_bytes, clock=clock.__next__
    ) as journal:
        exercise(journal, 0)
        # Opening reads the clock once.
        with Journal(crashed(folder), clock=itertools.count(next(clock)).__next__) as recovered:
            assert recovered.agent.stats == journal.agent.stats
            assert min(journal.agent.stats.expired_decisions, journal.agent.stats.evicted_tasks) > 0
            assert exercise(recovered, 1) == exercise(journal, 1)


@EITHER_LOG
@pytest.mark.parametrize("features", [None, np.eye(5, 6)], ids=["bare", "features"])
def test_a_recommender_is_recovered_with_its_items_and_what_users_saw(folder, features, keep_log):
    items = ["a", "b", "c", 4, "bare" if features is None else "dense"]
    plain = Recommender(items, features, dim=6, seed=0)
    with Journal(folder, plain, keep_log=keep_log) as journal:
        assert shop_calls(journal, 0) == shop_calls(plain, 0)
        journal.end_task(1)
        plain.end_user(1)
        with Journal(crashed(folder)) as recovered:
            assert shop_calls(recovered, 1) == shop_calls(plain, 1)


@EITHER_LOG
def test_recovery_keeps_logged_decisions_when_the_policy_would_now_choose_others(folder, keep_log):
    with Journal(folder, Agent(3, 0, min_exploration=1), keep_log=keep_log) as journal:
        made = [journal.choose(ROWS) for _ in range(8)] + journal.choose_slate(ROWS, 3, key="slate")
        made += [journal.choose(), *journal.choose_many(ROWS, list("abcd"))]
        copy = crashed(folder)
    sections = list(statefile.read(copy / "checkpoint"))
    dict(sections)["learner"]["model"]["buffer"]["shared"]["position"] += 17
    (copy / "checkpoint").write_bytes(statefile.dumps(sections))
    with Journal(copy) as recovered:
        pending = recovered.agent._ledger.pending
        assert [pending[d.id][1].tolist() for d in made] == [d.action.tolist() for d in made]
        assert repr(recovered.choose_slate(ROWS, 3, key="slate")) == repr(made[8:11])


@EITHER_LOG
def test_a_repeated_key_gets_the_first_answer_across_restarts(folder, keep_log):
    def calls(journal):
        batch = journal.choose_many(ROWS, ["a", "b"], key=1)
        journal.observe_many([batch[0].id], [1], key=2)
        journal.learn(ROWS[0], 1, key=3)
        return repr(batch), journal.choose(key="point").action.tolist(), journal.agent.stats

    with Journal(folder, Agent(3, 0), keep_log=keep_log) as journal:
        first = calls(journal)
        assert calls(journal) == first
        with pytest.raises(InputError, match="key 1 was used for another request"):
            journal.choose_many(ROWS[::-1], ["a", "b"], key=1)
        copy = crashed(folder)
    for path in (copy, folder):
        with Journal(path) as again:
            assert calls(again) == first


def test_only_recent_keys_are_kept(folder, monkeypatch):
    monkeypatch.setattr("streamrep.serving.journal.idempotency_keys._MOST", 15)
    with Journal(folder, Agent(3, 0)) as journal:
        ids = [journal.choose(ROWS, key=key).id for key in (0, 1, 2, 3, 1, 0)]
    assert ids == [0, 1, 2, 3, 1, 4]


def test_a_slates_key_outlasts_more_decisions_than_an_agents_would(folder, monkeypatch):
    monkeypatch.setattr("streamrep.serving.journal.idempotency_keys._MOST", 15)
    with Journal(folder, Recommender(range(10), seed=0)) as journal:
        slates = [journal.recommend("é", 10, key=key) for key in range(15)]
    with Journal(folder) as journal:
        assert journal.recommend("é", 10, key=0) == slates[0]


def test_a_log_cut_anywhere_keeps_whole_calls_only(folder, monkeypatch):
    monkeypatch.setattr(os, "fsync", int)
    log, ends = folder / "decisions.jsonl", []
    with Journal(folder, Agent(3, 0)) as journal:
        for _ in range(3):
            ends.append(log.stat().st_size)
            journal.choose_slate(ROWS, 2)
        data, checkpoint = log.read_bytes(), (folder / "checkpoint").read_bytes()
    line_ends = [place + 1 for place in range(ends[0], len(data) - 1) if data[place] == 10]
    for size in [*range(ends[0], len(data), 29), *line_ends, len(data) - 1]:
        log.write_bytes(data[:size])
        (folder / "checkpoint").write_bytes(checkpoint)
        unanswered(folder)
        whole = sum(end <= size for end in ends) - 1
        with Journal(folder) as journal:
            assert log.read_bytes() == data[: ends[whole]]
            assert journal.choose(ROWS).id == 2 * whole


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        (
            "decisions.jsonl",
            lambda data: data.replace(b'"reward":1.0', b'"reward":9.0'),
            "match its checksum",
        ),
        ("decisions.jsonl", lambda data: b"".join(data.splitlines(True)[::2]), "match its checksum"),
        ("decisions.jsonl", lambda data: data[:9], "shorter than its checkpoint"),
        ("decisions.jsonl", None, "but no decisions.jsonl"),
        ("checkpoint", lambda data: data[:-1], "cut short"),
        ("checkpoint", None, "no checkpoint"),
    ],
)
def test_damage_is_refused_and_the_log_is_left_alone(folder, name, change, message):
    with Journal(folder, Agent(3, 0)) as journal:
        journal.observe(journal.choose(ROWS).id, 1)
        copy = crashed(folder)
    data = (copy / name).read_bytes()
    (copy / name).write_bytes(change(data)) if change else (copy / name).unlink()
    with pytest.raises(StateError, match=message):
        Journal(copy, Agent(3, 0))
    (copy / name).write_bytes(data)
    with Journal(copy) as mended:
        assert mended.agent.stats.rewards == 1


def test_a_call_is_synced_before_it_returns_and_a_batch_once(folder, monkeypatch):
    with Journal(folder, Agent(3, 0)) as journal:
        sizes = []
        monkeypatch.setattr(os, "fsync", lambda descriptor: sizes.append(os.fstat(descriptor).st_size))
        journal.choose_many(ROWS, range(10))
        assert sizes == [(folder / "decisions.jsonl").stat().st_size]
        with journal.batch():
            for number in range(10):
                journal.observe(number, 1)
        assert sizes[1:] == [(folder / "decisions.jsonl").stat().st_size]


def test_a_failed_write_closes_the_journal_and_a_retry_counts_once(folder, monkeypatch):
    journal = Journal(folder, Agent(3, 0))
    decision = journal.choose(ROWS)
    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", full_disk)
        with pytest.raises(OSError, match=r"decisions\.jsonl"):
            journal.observe(decision.id, 1, key="r")
    with pytest.raises(StateError, match="closed"):
        journal.choose(ROWS)
    with Journal(folder) as again:
        assert again.observe(decision.id, 1, key="r") == ()
        assert again.agent.stats.rewards == 1


def test_a_failed_checkpoint_does_not_fail_the_call(folder, monkeypatch, caplog):
    with Journal(folder, Agent(3, 0), checkpoint_bytes=1) as journal, monkeypatch.context() as patch:
        patch.setattr(files, "write_new", full_disk)
        journal.choose_many(ROWS, range(500))
        assert "no checkpoint was written" in caplog.text
        copy = crashed(folder)
    with Journal(copy) as again:
        assert again.agent.stats.pending == 500


def test_a_log_that_is_not_kept_stays_small(folder):
    log, sizes = folder / "decisions.jsonl", []
    with Journal(folder, Agent(3, 0, max_pending=5), keep_log=False, checkpoint_bytes=20_000) as journal:
        for _ in range(300):
            journal.choose_slate(np.ones((1_000, 3)), 2)
            sizes.append(log.stat().st_size)
    assert 15_000 < max(sizes) < 21_000
    assert sizes[1] - sizes[0] < 500
    with pytest.raises(InputError, match="keep_log False, not True"):
        Journal(folder, keep_log=True)
    with Journal(folder) as again:
        assert again.agent.stats.decisions == 600


@pytest.mark.parametrize("left", ["the old log", "nothing", "half a header"])
def test_a_crash_while_the_log_is_trimmed_repeats_nothing(folder, left):
    log = folder / "decisions.jsonl"
    with Journal(folder, Agent(3, 0), keep_log=False) as journal:
        journal.learn(ROWS[0], 1)
        old = log.read_bytes()
    log.write_bytes({"the old log": old, "nothing": b"", "half a header": log.read_bytes()[:40]}[left])
    unanswered(folder)
    with Journal(folder) as journal:
        journal.learn(ROWS[1], 1)
        with Journal(crashed(folder)) as recovered:
            assert recovered.agent.stats.rewards == 2


def test_a_log_is_not_added_to_once_a_checkpoint_may_have_replaced_it(folder, monkeypatch):
    journal = Journal(folder, Agent(3, 0), keep_log=False, checkpoint_bytes=1)
    with monkeypatch.context() as patch:
        patch.setattr(decision_log, "sync_file", lambda file: os.path.isdir(file) and full_disk())
        journal.choose_many(ROWS, range(500))
    with pytest.raises(StateError, match="closed"):
        journal.choose(ROWS)
    with Journal(folder) as again:
        assert again.agent.stats.decisions == 500


def test_a_folder_has_one_journal_and_one_set_of_settings(folder):
    with pytest.raises(InputError, match="no state yet"):
        Journal(folder)
    assert not folder.exists()
    with Journal(folder, Agent(3, 0)), pytest.raises(StateError, match="in use"):
        Journal(folder)
    with pytest.raises(InputError, match=r"min_exploration 0\.0, not 0\.1"):
        Journal(folder, Agent(3, 0, min_exploration=0.1))
    Journal(folder, Agent(3, 0)).close()


def test_the_log_has_each_reward_once_and_each_place_among_what_was_left(folder, logged):
    with Journal(folder, Agent(3, 0, min_exploration=1, default_reward=0)) as journal:
        slate = journal.choose_slate(ROWS, 3, "ana")
        journal.observe_many([0, 0, 2], [1, 2, 3])
        journal.observe(2, 4)
    header = logged(folder)[0]
    assert (header["type"], header["format"], header["dim"], header["default_reward"]) == ("header", 1, 3, 0)
    lines = logged(folder, "decision")
    assert [line["candidates"][line["index"]] for line in lines] == [d.action.tolist() for d in slate]
    assert [line["propensity"] * len(line["candidates"]) for line in lines] == pytest.approx([1, 1, 1])
    assert [(line["id"], line["reward"]) for line in logged(folder, "reward")] == [(0, 1), (2, 3)]


def test_threads_leave_a_log_that_recovers(folder):
    with Journal(folder, Agent(3, 0), checkpoint_bytes=5000) as journal:

        def work(task):
            for _ in range(30):
                journal.observe(journal.choose(ROWS, task).id, 1)

        threads = [threading.Thread(target=work, args=(task,)) for task in range(4)]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
        with Journal(crashed(folder)) as recovered:
            assert recovered.agent.stats == journal.agent.stats
            assert recovered.agent.stats.rewards == 120
