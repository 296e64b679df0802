"""A consumer of a queue is killed again and again, with users on disk and erasures among the messages."""

import itertools
import os
import signal
import sys
import time

import numpy as np
from serving.folders import ITEMS, crashed, either_shop, holders, lines_of, shop_of, store_plainly, visit
from slow import slow

from streamrep.serving.journal import checkpoints
from streamrep.serving.journal.journal import Journal
from streamrep.serving.json_requests import answer, parse
from streamrep.storage import plain_data, statefile

USERS = [f"<user {number}>" for number in range(40)]
SETTINGS = {"max_tasks": 4, "reward_timeout": 40, "default_reward": 0}
WRITES = {"writelines", "fsync", "replace", "rename", "unlink", "execute"}


def messages(count):
    """The last of them erase the first five users for good."""
    rng, made, queue = np.random.default_rng(0), 0, []
    for number in range(count):
        user, draw = USERS[rng.integers(len(USERS))], rng.random()
        if draw < 0.45 or not made:
            queue.append({"type": "recommend", "user": user, "k": 2, "key": f"{user}{number}"})
            made += 2
        elif draw < 0.75:
            queue.append({"type": "reward", "id": int(rng.integers(max(made - 12, 0), made)), "reward": 1})
        elif draw < 0.93:
            queue.append({"type": "feedback", "user": user, "item": ITEMS[number % 12], "reward": number % 2})
        else:
            queue.append(
                {"type": "erase_user", "user": user} if draw < 0.98 else {"type": "end_task", "task": user}
            )
    return queue + [{"type": "erase_user", "user": user} for user in USERS[:5]]


def consume(folder, kind, queue, tell=lambda: None, **options):
    """Each message has a time of its own, so that timeouts fall alike in every run."""
    now = [1e9]
    with Journal(folder, shop_of(kind, **SETTINGS), clock=lambda: now[0], **options) as journal:
        for start in range(journal.offsets.get("queue", 0), len(queue), 5):
            with journal.consuming({"queue": start + 5}):
                for number, message in enumerate(queue[start : start + 5], start):
                    now[0] = 1e9 + number
                    answer(journal, parse(message))
            tell()


def state(folder):
    with Journal(folder, clock=lambda: 1e9) as journal:
        learner = dict(statefile.loads(journal.recommender.__getstate__()))["learner"]
        users = [journal.export_user(user) for user in USERS]
        return journal.agent.stats, journal.offsets, users, plain_data.readable(learner)


@slow
@either_shop
def test_thirty_kills_end_in_the_state_of_an_unbroken_run(folder, tmp_path, kind, monkeypatch):
    store_plainly(monkeypatch)
    queue, moments = messages(695), np.random.default_rng(1)
    consume(tmp_path / "unbroken", kind, queue)
    for life in range(30):
        hears, tells = os.pipe()
        if (child := os.fork()) == 0:
            try:
                checkpoints._SMALL = life % 2 * 10**9  # written by a child, or in place
                tell = lambda tells=tells: os.write(tells, b".")  # noqa: E731
                consume(folder, kind, queue[:690], tell, checkpoint_bytes=1, retention_bytes=200_000)
                os._exit(0)
            finally:
                os._exit(1)
        os.close(tells)
        for _ in range(moments.integers(5)):
            os.read(hears, 1)
        time.sleep(moments.exponential(0.005))
        os.kill(child, signal.SIGKILL)
        assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) in (0, -signal.SIGKILL)
        os.close(hears)
    with Journal(crashed(folder)) as journal:
        assert journal.offsets["queue"] > 200
    consume(folder, kind, queue)
    assert state(folder) == state(tmp_path / "unbroken")
    assert [holders(folder, user) for user in USERS[:5]] == [[]] * 5


@slow
def test_a_kill_at_any_step_of_an_erasure_leaves_it_to_the_next_start(folder, monkeypatch):
    store_plainly(monkeypatch)
    with Journal(folder, shop_of("features", max_tasks=2), clock=lambda: 1e9) as journal:
        late = [visit(journal, user)[1].id for user in USERS[:6]]
        journal.erase_user(USERS[5])
        journal.checkpoint()  # so that the next reward is in a later segment than its decision
        journal.observe(late[0], 0.123456789)
        journal.erase_user(USERS[0])
        start = crashed(folder)
    lines = [line for line in lines_of(folder) if line["type"] != "header"]
    expected = state(folder)
    for step in itertools.count():
        copy = crashed(start)
        if (child := os.fork()) == 0:
            close_and_die(copy, step)
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        assert state(copy) == expected
        assert holders(copy, USERS[0]) == holders(copy, "0.123456789") == []
        assert [line for line in lines_of(copy) if line["type"] != "header"] == lines
        if status != -signal.SIGKILL:
            break
    assert (status, step > 20) == (0, True)


def close_and_die(folder, step):
    steps = itertools.count()

    def watch(frame, event, function):
        if event == "c_return" and function.__name__ in WRITES and next(steps) == step:
            os.kill(os.getpid(), signal.SIGKILL)

    try:
        journal = Journal(folder, clock=lambda: 1e9)
        sys.setprofile(watch)
        journal.close()
        os._exit(0)
    finally:
        os._exit(1)
