"""The order of turns in the model's process, and what is answered when."""

import contextlib
import json
import pickle
import threading

import pytest

from streamrep import Recommender
from streamrep.core.errors import StateError
from streamrep.serving.backends import JournalBackend, Turn
from streamrep.serving.commands import REQUESTS
from streamrep.serving.commands.recommender import Recommend
from streamrep.serving.http import channel
from streamrep.serving.http.request_queue import RequestQueue
from streamrep.serving.journal.journal import Journal
from streamrep.serving.json_requests import parse


class Echo:
    """It takes two requests in a turn, and fails to begin or to finish one that says so."""

    path, embeds, open_turns = None, False, 16

    def __init__(self):
        self.turns, self.disk = [], threading.Event()
        self.disk.set()

    def begin(self, requests):
        self.turns.append(taken := [request.user for request in requests[:2]])
        if "cannot begin" in taken:
            raise ZeroDivisionError

        def finish():
            assert self.disk.wait(60)
            if "cannot finish" in taken:
                raise OSError("the disk is full")
            return [{"echo": request.user} for request in requests[:2]]

        return Turn(len(taken), finish)


@contextlib.contextmanager
def answers(backend, *sent):
    """Each message from a queue that is sent all of that at once. Its failure is raised after the block."""
    (ours, theirs), decoder, failures = channel.pair(), channel.Decoder(), []
    theirs.requests.settimeout(60)
    theirs.requests.sendall(
        channel.encode([(n, list(map(Recommend.of, users)), on) for n, users, on in sent])
    )

    def run():
        try:
            RequestQueue(backend, ours).run()
        except Exception as error:
            failures.append(error)

    def messages():
        while data := theirs.requests.recv(7):
            yield from decoder.feed(data)

    (thread := threading.Thread(target=run)).start()
    with contextlib.closing(ours):
        with contextlib.closing(theirs):
            next(found := messages())
            yield (
                each and [(n, json.loads(pickle.loads(data))["echo"]) for n, data in each] for each in found
            )
        thread.join()
    if failures:
        raise failures[0]


def test_a_long_caller_goes_to_the_back_and_no_reply_waits_for_a_later_part_of_anothers_work():
    sent = (0, ["a1", "a2", "a3"], False), (1, ["b"], False), (2, ["c2"], True), (3, ["d"], False)
    with answers(Echo(), *sent) as turns:
        assert [next(turns) for _ in range(4)] == [
            [(0, "a1"), (0, "a2")],
            [(1, "b")],
            [(2, "c2"), (3, "d")],
            [(0, "a3")],
        ]


@pytest.mark.parametrize(("fault", "raised"), [("cannot begin", StateError), ("cannot finish", OSError)])
def test_after_a_failure_nothing_is_answered(fault, raised):
    def ask():
        with answers(Echo(), (0, ["a", "b", fault, "c", "d", "e"], False)) as turns:
            assert [next(turns), next(turns)] == [[(0, "a"), (0, "b")], None]

    with pytest.raises(raised):
        ask()


def test_the_model_goes_on_while_the_disk_is_awaited_but_only_so_far():
    backend = Echo()
    backend.disk.clear()
    with answers(backend, (0, list(range(100)), False)) as turns:
        for _ in range(6_000):
            if backend.disk.wait(0.01) or len(backend.turns) >= backend.open_turns:
                break
        backend.disk.wait(0.05)
        assert len(backend.turns) == backend.open_turns
        backend.disk.set()
        assert [answer for _ in range(50) for _, answer in next(turns)] == list(range(100))


def test_turns_that_wait_together_share_a_write_and_none_ends_before_its_own(tmp_path, monkeypatch):
    with Journal(tmp_path / "shop", Recommender(range(5), seed=0)) as journal:
        backend, writes = JournalBackend(journal), []
        monkeypatch.setattr("streamrep.storage.decision_log.sync_file", writes.append)
        first, second = (backend.begin([Recommend.of(user)]) for user in "ab")
        first.finish()
        third = backend.begin([Recommend.of("c")])
        second.finish()
        assert len(writes) == 1
        third.finish()
        assert len(writes) == 2


@pytest.mark.parametrize(
    "fields",
    [
        {"type": "recommend", "user": None, "k": 1, "key": 7},
        {"type": "choose", "candidates": [{"indices": [1], "values": [0.5]}]},
        {"type": "configure", "default_reward": None},
    ],
)
def test_a_request_comes_whole_through_a_pickle(fields):
    request = parse(fields)
    for original in request, request.part(0, False):
        copy = pickle.loads(pickle.dumps(original))
        assert type(copy) is REQUESTS[fields["type"]]
        assert (vars(copy), copy.given()) == (vars(original), original.given())
