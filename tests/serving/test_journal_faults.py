"""Forks, failed writes, damaged logs and other systems."""

import errno
import fcntl
import os
import subprocess
import sys

import numpy as np
import pytest
from serving.folders import crashed, full_disk
from slow import slow

from streamrep import Agent, StateError
from streamrep.serving.journal.journal import Journal
from streamrep.storage import disk, files

ROWS = np.eye(3)


def test_a_forked_child_is_refused_by_name_and_keeps_no_lock(folder):
    journal, (said, says), (waits, wake) = Journal(folder, Agent(3, 0)), os.pipe(), os.pipe()
    journal.choose(ROWS)
    if (child := os.fork()) == 0:
        try:
            refusals = 0
            for call in (journal.choose, journal.sync, journal.checkpoint, journal.stats):
                with pytest.raises(StateError, match="before the process forked"):
                    call()
                refusals += 1
            journal.close()
        finally:
            os.write(says, bytes([refusals]))
            os.read(waits, 1)
            os._exit(0)
    try:
        assert os.read(said, 1) == b"\4"
        with pytest.raises(StateError, match="in use"):
            Journal(folder)
        journal.choose(ROWS)
        journal.close()
        with Journal(folder) as again:
            assert again.agent.stats.decisions == 2
    finally:
        os.write(wake, b"x")
        os.waitpid(child, 0)
        for descriptor in (said, says, waits, wake):
            os.close(descriptor)


@pytest.mark.parametrize("failing", ["sync", "checkpoint"])
def test_leaving_a_batch_raises_if_a_write_failed_within_it(folder, monkeypatch, failing):
    journal = Journal(folder, Agent(3, 0))

    def work():
        with journal.batch():
            journal.choose(ROWS)
            with monkeypatch.context() as patch:
                patch.setattr(os, "fsync", full_disk)
                with pytest.raises(OSError, match="No space"):
                    getattr(journal, failing)()

    try:
        work()
    except StateError:
        Journal(folder).close()
    else:  # the log was not touched, so the call is safe
        assert failing == "checkpoint"
        with journal, Journal(crashed(folder)) as recovered:
            assert recovered.agent.stats.decisions == 1


def answered(folder):
    """A folder with three answered calls after its checkpoint, and its log."""
    with Journal(folder, Agent(3, 0)) as journal:
        for _ in range(3):
            journal.choose(ROWS)
        copy = crashed(folder)
    return copy, copy / "decisions.jsonl"


@pytest.mark.parametrize("tail", [b'{"type":"deci', b'{"ty', bytes(700)])
def test_a_torn_tail_is_dropped_with_a_notice(folder, caplog, tail):
    copy, log = answered(folder)
    log.write_bytes(log.read_bytes() + tail)
    with Journal(copy) as journal:
        assert journal.agent.stats.decisions == 3
    assert f"its {len(tail)} bytes are dropped" in caplog.text


@pytest.mark.parametrize("clean", [False, True], ids=["after a crash", "after a clean stop"])
@pytest.mark.parametrize(
    "damage",
    [
        lambda data: data[:-1] + b"x",
        lambda data: data[:-1] + b"\0",
        lambda data: data[:-30] + b"\xff" * 30,
        lambda data: data[:-40] + b"#" + data[-39:],
        lambda data: data[:-300] + bytes(299) + b"\n",
    ],
)
def test_damage_to_the_last_answered_lines_stops_the_start(folder, damage, clean):
    copy, log = answered(folder)
    if clean:
        Journal(copy).close()
    log.write_bytes(damaged := damage(log.read_bytes()))
    with pytest.raises(StateError, match=r"decisions\.jsonl is damaged"):
        Journal(copy)
    assert log.read_bytes() == damaged


@pytest.mark.parametrize("call", ["choose", "checkpoint", "close"])
def test_a_full_disk_names_the_folder_and_says_that_nothing_is_lost(folder, monkeypatch, call):
    journal = Journal(folder, Agent(3, 0))
    journal.choose()
    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", full_disk)
        with pytest.raises(OSError, match="Nothing that was answered is lost") as caught:
            getattr(journal, call)()
    assert f"make room for {folder}," in str(caught.value)
    journal.close()
    with Journal(folder) as again:
        assert again.agent.stats.decisions >= 1


def test_a_full_table_of_users_says_the_same_and_loses_nobody(folder, monkeypatch):
    journal = Journal(folder, Agent(3, 0, max_tasks=2))
    journal.choose_many(ROWS, range(50))
    connect = (table := journal._folder._table)._connect

    def cramped():
        (database := connect()).execute("PRAGMA max_page_count = 10")
        return database

    with monkeypatch.context() as patch:
        patch.setattr(table, "_connect", cramped)
        with pytest.raises(OSError, match="Nothing that was answered is lost"):
            journal.checkpoint()
    journal.choose(ROWS, 50)
    copy = crashed(folder)
    journal.close()
    for path in (folder, copy):
        with Journal(path) as again:
            again.checkpoint()
            assert again.status()["users"] == 51


@pytest.mark.parametrize("supported", [True, False])
def test_on_macos_a_sync_asks_for_the_disk_itself(tmp_path, monkeypatch, supported):
    calls = []

    def control(descriptor, command):
        calls.append(command)
        if not supported:
            raise OSError(errno.ENOTSUP, "not supported")

    monkeypatch.setattr(disk.sys, "platform", "darwin")
    monkeypatch.setattr(fcntl, "F_FULLFSYNC", 51, raising=False)
    monkeypatch.setattr(fcntl, "fcntl", control)
    monkeypatch.setattr(os, "fsync", lambda _: calls.append("fsync"))
    files.write_atomically(tmp_path / "file", b"x")
    assert calls == ([51] if supported else [51, "fsync"]) * 2


@slow
def test_everything_imports_without_fcntl():
    modules = "adapters.logs", "cli.replay", "serving.json_stream", "storage.segments"
    program = f"import sys; sys.modules['fcntl'] = None; import streamrep.{', streamrep.'.join(modules)}"
    subprocess.run([sys.executable, "-c", program], check=True)
