"""A record for each user, and saves from several threads."""

import copy
import os
import threading
import tracemalloc

import numpy as np
import pytest

from streamrep import Agent, Recommender, policies
from streamrep.storage import statefile

USERS = ["user-ana", "user-bo", "user-cy"]


@pytest.fixture(params=[None, policies.Adaptive()], ids=["default", "a policy"])
def shop(request):
    """Each user has rewards and pending decisions, some of them from a task that has ended."""
    shop = Recommender(["tea", "jam", "oil"], np.eye(3), seed=0, policy=request.param)
    for turn in range(60):
        user = USERS[turn % 3]
        shop.observe(shop.recommend(user, 1 + (turn % 10 == 0))[0].id, turn % 4)
        if 40 <= turn < 43:
            shop.end_user(user)
    return shop


def sections_of(model):
    return list(statefile.loads(model.__getstate__()))


def test_a_dropped_record_takes_all_of_that_user_and_nothing_else(shop, tmp_path):
    sections = sections_of(shop)
    assert [node["name"] for name, node in sections if name == "user"] == USERS
    data = statefile.dumps(part for part in sections if part[1].get("name") != "user-bo")
    own_slates = isinstance(shop.agent, Agent)  # the default model keeps all waiting slates together
    assert b"user-bo" not in data or not own_slates
    (tmp_path / "state").write_bytes(data)
    rest = Recommender.load(tmp_path / "state")
    assert (rest.agent.stats.tasks, rest.agent.stats.pending, shop.agent.stats.pending) == (
        2,
        4 if own_slates else 6,
        6,
    )
    assert len(rest.recommend("user-bo", 3, skip_seen=True)) == 3
    assert len(rest.recommend("user-ana", 3, skip_seen=True)) < 3


def test_an_erased_user_is_in_no_part_of_the_file(shop):
    shop.erase_user("user-bo")
    assert (b"user-bo" in shop.__getstate__(), shop.agent.stats.pending) == (False, 4)


def test_a_load_and_a_save_give_the_same_bytes(shop):
    assert copy.copy(shop).__getstate__() == shop.__getstate__()


def test_a_save_holds_little_of_the_file_in_memory(tmp_path):
    agent = Agent(32, policy=policies.LinUCB())
    for user in range(500):
        agent.learn(np.ones(32), 1.0, user)
    agent.save(tmp_path / "state")
    tracemalloc.start()
    agent.save(tmp_path / "state")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < (tmp_path / "state").stat().st_size / 10


@pytest.mark.parametrize("kind", [Agent, Recommender])
def test_a_slow_save_does_not_overwrite_a_newer_one(kind, tmp_path, monkeypatch):
    shop, path = Recommender(["tea"], policy=policies.Random()), tmp_path / "state"
    model, fsync = shop if kind is Recommender else shop.agent, os.fsync
    waiting, overtaken = threading.Event(), threading.Event()

    def slow_disk(descriptor):
        if threading.current_thread() is slow:
            waiting.set()
            overtaken.wait(30)
        fsync(descriptor)

    monkeypatch.setattr(os, "fsync", slow_disk)
    slow = threading.Thread(target=model.save, args=[path])
    slow.start()
    assert waiting.wait(30)
    shop.feedback("ana", "tea", 1.0)
    model.save(path)
    overtaken.set()
    slow.join()
    assert (Agent.load(path).stats.rewards, list(tmp_path.iterdir())) == (1, [path])


def test_the_file_is_never_older_than_a_save_that_has_returned(tmp_path):
    agent, path, behind = Agent(2, policy=policies.Random()), tmp_path / "state", []

    def work():
        for _ in range(15):
            agent.learn([1, 0], 1.0)
            learned = agent.stats.rewards
            agent.save(path)
            behind.append(Agent.load(path).stats.rewards < learned)

    threads = [threading.Thread(target=work) for _ in range(6)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert behind == [False] * 90
