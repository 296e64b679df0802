"""`max_tasks` bounds a journal's memory and loses nobody."""

import gc
import itertools
from dataclasses import replace

import numpy as np
import pytest
from serving.folders import ITEMS, crashed, either_shop, full_disk, shop_of, visit

from streamrep import Agent, Recommender, StateError
from streamrep.ledger.user_cache import CachedTask
from streamrep.serving.journal import checkpoints
from streamrep.serving.journal.journal import Journal
from streamrep.storage import user_table
from streamrep.storage.user_table import UserTable


def test_a_small_cap_changes_no_decision(folder):
    rng, twin = np.random.default_rng(0), Agent(4, 0)
    journal, waiting = Journal(folder, Agent(4, 0, max_tasks=3)), []
    tastes = rng.normal(size=(60, 2)) @ rng.normal(size=(2, 4))
    for step in range(900):
        user, rows = int(rng.integers(60)), rng.normal(size=(5, 4))
        with journal.batch(sync=False):
            made = journal.choose(rows, user)
            assert made.index == twin.choose(rows, user).index
            waiting.append((made.id, made.action @ tastes[user]))
            if len(waiting) > 20:
                reward = waiting.pop(rng.integers(20))
                assert journal.observe(*reward) == twin.observe(*reward)
            if step % 37 == 0:
                assert journal.end_task(user) == twin.end_task(user)
        if step % 100 == 50:
            journal.checkpoint()
        if step % 300 == 99:
            journal.sync()
            earlier, journal = journal, Journal(folder := crashed(folder))
            earlier.close()
    journal.close()
    assert journal.agent.stats.tasks <= 3
    assert replace(journal.agent.stats, tasks=0, noise=0) == replace(twin.stats, tasks=0, noise=0)


@either_shop
def test_a_user_who_returns_after_a_year_is_known(folder, kind):
    now = [1e9]
    with Journal(folder, shop_of(kind, max_tasks=4, reward_timeout=60), clock=lambda: now[0]) as journal:
        for item in ITEMS[:5]:
            journal.feedback("ana", item, 1)
        for user in range(100):
            visit(journal, user)
    now[0] += 365 * 86_400
    with Journal(folder, clock=lambda: now[0]) as journal:
        journal.add_items(["new"], None if kind == "default" else [[1, 0, 0, 0]])
        assert {place.item for place in journal.recommend("ana", 20, skip_seen=True)} == {*ITEMS[5:], "new"}
        stats = journal.stats()
        assert (stats.tasks, stats.evicted_tasks, journal.status()["users"]) == (4, 0, 101)


@pytest.fixture
def written(monkeypatch):
    """How many rows each checkpoint has merged."""
    merge, counts = UserTable.merge, []

    def counting(table, generation, rows, *rest):
        counts.append(len(rows := list(rows)))
        return merge(table, generation, rows, *rest)

    monkeypatch.setattr(UserTable, "merge", counting)
    return counts


def test_users_leave_memory_and_a_checkpoint_writes_only_those_who_changed(folder, written):
    with Journal(folder, Agent(3, 0, max_tasks=10, max_pending=5)) as journal:
        journal.choose_many(np.eye(3), range(500))
        journal.checkpoint()
        written.clear()
        journal.stats()
        journal.choose_many(np.eye(3), [1, 2, 499])
        user_cache = journal._checkpoints.user_cache
        assert len(user_cache) + len(user_cache.away) <= 15
        journal.checkpoint()
        assert written == [3]
        assert not any(type(each) is CachedTask for each in gc.get_objects())


@pytest.mark.parametrize("queue", [5_000, 120])
def test_users_who_wait_for_a_revisit_are_written_once_the_model_has_changed_them(
    folder, written, monkeypatch, queue
):
    def click(users):
        with journal.batch():
            for user in users:
                for place in journal.recommend(user, 2):
                    journal.observe(place.id, int(place.item == ITEMS[user % 3] or user % 2))

    monkeypatch.setattr("streamrep.recommender.model.response.response_model._REVISITED", queue)
    with Journal(folder, shop_of("default"), clock=lambda: 1.0) as journal:
        click(range(400))
        journal.checkpoint()
        for turn in range(3):
            click(range(1_000 + 20 * turn, 1_020 + 20 * turn))
            with monkeypatch.context() as failing:
                failing.setattr(checkpoints.files, "write_new", full_disk)
                with pytest.raises(OSError, match="No space"):
                    journal.checkpoint()
            journal.checkpoint()
            assert 20 < written[-1] < 150
        journal.checkpoint()
        assert written[-1] == 0
        with Journal(crashed(folder), clock=lambda: 1.0) as copy:
            for user in range(400):
                assert copy.export_user(user) == journal.export_user(user)


@either_shop
def test_a_save_and_a_new_folder_take_the_users_on_disk_along(folder, tmp_path, kind):
    with Journal(folder, shop_of(kind, max_tasks=3, max_pending=9)) as journal:
        for user in range(30):
            visit(journal, user)
            if user == 20:
                journal.checkpoint()
        expected = [journal.export_user(user) for user in range(30)]
        journal.recommender.save(tmp_path / "file")
    loaded = Recommender.load(tmp_path / "file", max_tasks=100)
    assert [loaded.export_user(user) for user in range(30)] == expected
    with Journal(tmp_path / "other", journal.recommender) as other:
        assert [other.export_user(user) for user in range(30)] == expected


def test_a_task_timeout_also_ends_users_on_disk(folder):
    clock = itertools.count(1000.0)
    agent = Agent(3, 0, max_tasks=2, task_timeout=100, reward_timeout=10)
    with Journal(folder, agent, clock=clock.__next__) as journal:
        for user in range(150):
            journal.choose(task=user)
            if user % 40 == 0:
                journal.checkpoint()
        assert [len(journal.export_user(user)["profiles"]) for user in (0, 45, 60)] == [0, 0, 1]
        journal.checkpoint()
        assert 90 < journal.status()["users"] <= 100


def test_names_with_one_hash_stay_apart(folder, monkeypatch):
    monkeypatch.setattr("streamrep.storage.user_table.hash_of", lambda name: 0)
    names = [7, "7", None, "\ud800", 2**70]
    with Journal(folder, Agent(3, 0, max_tasks=1)) as journal:
        for reward, name in enumerate(names * 3):
            journal.learn([1, 0, 0], reward, name)
        expected = [journal.agent._ledger.export(name) for name in names]
    with Journal(folder) as journal:
        assert [journal.agent._ledger.export(name) for name in names] == expected


@pytest.mark.parametrize("harm", ["deleted", "older", "overwritten"])
def test_a_damaged_table_is_named(folder, harm):
    table = folder / checkpoints.USERS
    for users in (range(5), range(5, 10)):
        older = table.read_bytes() if table.exists() else b""
        with Journal(folder, Agent(3, 0, max_tasks=1, max_pending=1)) as journal:
            journal.choose_many(np.eye(3), users)
    table.unlink() if harm == "deleted" else table.write_bytes(older if harm == "older" else b"x" * 900)
    with pytest.raises(StateError, match=r"users\.db"), Journal(folder) as journal:
        journal.choose(task=2)


def test_a_merge_that_fails_after_some_batches_loses_nobody(folder, monkeypatch):
    monkeypatch.setattr(user_table, "_BATCH", 4)
    with Journal(folder, shop_of("default", max_tasks=3), clock=lambda: 1.0) as journal:
        for _ in range(2):
            journal.checkpoint()
            for user in range(30):
                visit(journal, user)
        calls, padded = itertools.count(), user_table._padded
        with monkeypatch.context() as failing:
            failing.setattr(
                user_table, "_padded", lambda row: padded(row) if next(calls) < 10 else full_disk()
            )
            with pytest.raises(OSError, match="No space"):
                journal.checkpoint()
        with Journal(crashed(folder), clock=lambda: 1.0) as copy:
            for user in range(30):
                assert copy.export_user(user) == journal.export_user(user)
                assert len(copy.export_user(user)["pending"]) == 2
