"""State files that are damaged, too new, or interrupted while they are written; pickles and copies."""

import copy
import errno
import hashlib
import mmap
import os
import pickle
import resource
import signal
import sys
import time

import numpy as np
import pytest

from streamrep import Agent, StateError
from streamrep.storage import files


def play(agent, steps=40):
    rng, trace = np.random.default_rng(3), []
    for step in range(steps):
        decision = agent.choose(rng.normal(size=(5, 3)), step % 4)
        if step % 5:
            agent.observe(decision.id, decision.action[0] + rng.normal())
        trace.append((decision.id, decision.index, decision.propensity))
    return trace


@pytest.fixture
def agent():
    agent = Agent(3, 0, min_exploration=0.1)
    play(agent)
    return agent


@pytest.fixture
def path(agent, tmp_path):
    agent.save(tmp_path / "state")
    return tmp_path / "state"


def places(data):
    """Both ends in full, and a sample of the middle."""
    return [*range(64), *range(64, len(data), len(data) // 150), *range(len(data) - 40, len(data))]


def test_a_file_cut_anywhere_says_that_it_is_short(path):
    data = path.read_bytes()
    for size in places(data):
        path.write_bytes(data[:size])
        with pytest.raises(StateError, match="cut short"):
            Agent.load(path)


def test_a_byte_changed_anywhere_says_that_it_is_damaged(path):
    data = path.read_bytes()
    for place in places(data):
        path.write_bytes(data[:place] + bytes([data[place] ^ 4]) + data[place + 1 :])
        with pytest.raises(StateError, match="damaged"):
            Agent.load(path)


def test_a_newer_format_says_so(path):
    body = bytearray(path.read_bytes()[:-32])
    body[10:14] = (99).to_bytes(4, "little")
    path.write_bytes(body + hashlib.sha256(body).digest())
    with pytest.raises(StateError, match=r"state has the newer format 99"):
        Agent.load(path)


def test_a_pickle_is_neither_written_nor_read(agent, path):
    with pytest.raises(pickle.UnpicklingError):
        pickle.loads(path.read_bytes())
    path.write_bytes(pickle.dumps(agent))
    with pytest.raises(StateError, match="not a streamrep state file"):
        Agent.load(path)


def test_a_write_that_runs_out_of_room_leaves_the_previous_file(agent, path):
    play(agent)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (500, limits[1]))
    try:
        with pytest.raises(OSError, match=os.strerror(errno.EFBIG)):
            agent.save(path)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert Agent.load(path).stats.decisions == 40
    assert list(path.parent.iterdir()) == [path]


def test_a_kill_during_save_leaves_a_whole_file(agent, path, monkeypatch):
    play(agent)
    data = agent.__getstate__()
    monkeypatch.setattr(Agent, "_chunks", lambda _: [data])  # so that all the time goes on the file
    found = set()
    for turn in range(15):
        ready, signal_ready = os.pipe()
        if (child := os.fork()) == 0:
            try:
                while True:
                    agent.save(path)
                    os.write(signal_ready, b".")
            finally:
                os._exit(1)
        os.close(signal_ready)
        os.read(ready, 1)
        time.sleep(turn * 2e-4)
        os.kill(child, signal.SIGKILL)
        assert os.WIFSIGNALED(os.waitpid(child, 0)[1])
        os.close(ready)
        found.add(Agent.load(path).stats.decisions)
    assert found == {80}


@pytest.mark.parametrize("clone", [copy.copy, copy.deepcopy, lambda agent: pickle.loads(pickle.dumps(agent))])
def test_a_copy_goes_on_alike_and_apart(agent, clone):
    twin = clone(agent)
    assert twin.observe(0, 1.0) == agent.observe(0, 1.0)
    assert play(twin, 100) == play(agent, 100)
    assert twin.stats == agent.stats


def test_a_copy_goes_on_alike_when_a_feature_came_late():
    agent, rng = Agent(12, 0), np.random.default_rng(0)
    for task in range(150):
        actions = rng.standard_normal((4, 12))
        actions[0, -1] = 0.0
        for action in actions:
            agent.learn(action, action[0] * task % 3 + rng.standard_normal(), task)
        if task >= 130:
            twin = copy.deepcopy(agent)
            assert twin.choose(task=task).action.tolist() == agent.choose(task=task).action.tolist()


def test_a_file_that_has_another_name_is_left_whole_as_it_is_freed(tmp_path):
    (path := tmp_path / "checkpoint").write_bytes(bytes(20_000_000))
    (link := tmp_path / "link").hardlink_to(path)
    with files.freed_slowly(path):
        path.unlink()
    assert link.stat().st_size == 20_000_000


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux tells whether a file has a reader")
@pytest.mark.parametrize("reader", ["none", "file", "map"])
def test_a_large_file_is_freed_in_pieces_unless_somebody_still_reads_it(tmp_path, monkeypatch, reader):
    (path := tmp_path / "segment").write_bytes(b"x" * 20_000_000)
    number, sizes = path.stat().st_ino, []
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as mapped:
        for each in {"none": (file, mapped), "file": (mapped,), "map": (file,)}[reader]:
            each.close()
        monkeypatch.setattr(files, "sync_file", lambda descriptor: sizes.append(os.fstat(descriptor)))
        files.remove(path)
        if reader != "none":
            assert len(file.read() if reader == "file" else mapped[:]) == 20_000_000
    left = [status.st_size // 1_000_000 for status in sizes if status.st_ino == number]
    assert (path.exists(), left) == (False, [16, 12, 8, 4] if reader == "none" else [])
