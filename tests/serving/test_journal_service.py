"""What a server asks of a journal: shared syncs, offsets, backups, and checkpoints that hold up no call."""

import os
import threading

import numpy as np
import pytest
from serving.folders import crashed, either_shop, shop_of, unanswered, visit

from streamrep import Agent, InputError, StateError
from streamrep.serving.commands.agent import Choose
from streamrep.serving.journal import checkpoints
from streamrep.serving.journal.journal import Journal

ROWS = np.eye(3)


def recovered(folder):
    with Journal(crashed(folder)) as journal:
        return journal.agent.stats.decisions, journal.offsets


def test_calls_go_on_during_a_sync_and_share_the_next(folder, monkeypatch):
    begun, go, syncs = threading.Event(), threading.Event(), []

    def slow(descriptor):
        syncs.append(descriptor)
        begun.set()
        assert go.wait(30)

    with Journal(folder, Agent(3, 0)) as journal, monkeypatch.context() as patch:
        patch.setattr(os, "fsync", slow)
        (first := threading.Thread(target=journal.choose)).start()
        assert begun.wait(30)
        for _ in range(5):
            with journal.batch(sync=False):
                journal.choose()
        waiting = [threading.Thread(target=journal.sync) for _ in range(5)]
        for thread in waiting:
            thread.start()
        go.set()
        for thread in (first, *waiting):
            thread.join()
        assert len(syncs) == 2
        assert recovered(folder)[0] == 6


def test_offsets_are_stored_with_their_calls_or_not_at_all(folder):
    with Journal(folder, Agent(3, 0)) as journal:
        journal.run(Choose.of(ROWS), offsets={"a": 1})
        journal.checkpoint()
        journal.commit({"b": "17-0"})
        before = (folder / "decisions.jsonl").stat().st_size
        with journal.consuming({"a": 3}):
            journal.choose(ROWS)
            journal.choose_slate(ROWS, 2)
        assert recovered(folder) == (4, {"a": 3, "b": "17-0"})
        data = (folder / "decisions.jsonl").read_bytes()
        for end in (place + 1 for place in range(before, len(data) - 1) if data[place] == 10):
            os.truncate((copy := crashed(folder)) / "decisions.jsonl", end)
            unanswered(copy)
            assert recovered(copy) == (1, {"a": 1, "b": "17-0"})


def test_an_error_among_a_blocks_calls_undoes_them(folder):
    journal = Journal(folder, Agent(3, 0))
    with pytest.raises(InputError):
        journal.run(Choose.of([[1]]), offsets={"a": 1})
    assert journal.offsets == {}

    def consume():
        with journal.consuming({"a": 2}):
            journal.choose(ROWS)
            raise KeyError

    with pytest.raises(KeyError):
        consume()
    with pytest.raises(StateError, match="closed"):
        journal.choose(ROWS)
    assert recovered(folder) == (0, {})


@either_shop
def test_a_backup_made_under_load_restores_all_that_was_answered(folder, tmp_path, kind, monkeypatch):
    monkeypatch.setattr(checkpoints, "_SMALL", 0)
    done, slates = threading.Event(), []
    with Journal(folder, shop_of(kind, max_tasks=5), checkpoint_bytes=1) as journal:

        def serve():
            while not done.is_set() and len(slates) < 1_000:
                slates.append(visit(journal, len(slates) % 40))

        for user in range(40):
            slates.append(visit(journal, user))
        (thread := threading.Thread(target=serve)).start()
        answered = len(slates)
        journal.backup(tmp_path / "copy")
        done.set()
        thread.join()
        for taken in (tmp_path / "copy", folder / "inside"):
            with pytest.raises(InputError, match="a backup needs"):
                journal.backup(taken)
    with Journal(tmp_path / "copy") as restored:
        assert restored.agent.stats.rewards >= answered
        for user in range(40):
            fresh = {place.item for place in restored.recommend(user, 12, skip_seen=True)}
            assert fresh.isdisjoint(place.item for place in slates[user])


def test_calls_are_answered_while_a_checkpoint_is_written(folder, monkeypatch):
    (waits, wake), write = os.pipe(), checkpoints.Checkpointer._write
    with Journal(folder, Agent(3, 0, max_tasks=2), checkpoint_bytes=1) as journal:
        with monkeypatch.context() as patch:
            patch.setattr(checkpoints, "_SMALL", 0)
            patch.setattr(os, "listdir", lambda _: [])  # so that the child keeps the pipe
            patch.setattr(checkpoints.Checkpointer, "_write", lambda *a: os.read(waits, 1) and write(*a))
            journal.choose_many(ROWS, range(100))
        for user in range(10):
            journal.observe(user, 1)
        assert journal.status()["checkpoints"] == 1
        assert recovered(folder)[0] == 100
        os.write(wake, b"x")
        with journal._checkpoints.turn:
            status = journal.status()
        assert (status["checkpoints"], status["users"]) == (2, 100)
        assert status["log_bytes"] == (folder / "decisions.jsonl").stat().st_size
        with Journal(crashed(folder)) as again:
            assert again.export_user(3) == journal.export_user(3)
    os.close(waits)
    os.close(wake)


def test_a_checkpoint_leaves_the_scratch_files_of_others_alone(folder):
    with Journal(folder, Agent(3, 0)) as journal:
        (scratch := folder / ".outbox.0.tmp").touch()
        journal.checkpoint()
        assert scratch.exists()
