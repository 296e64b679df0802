"""The order of turns in the model's process, and what is answered when."""

import contextlib
import json
import pickle
import socket
import threading

import pytest

from streamrep import Recommender
from streamrep.core.errors import StateError
from streamrep.serving.backends import JournalBackend, Turn
from streamrep.serving.commands import REQUESTS
from streamrep.serving.commands.recommender import Recommend
from streamrep.serving.http import channel, request_queue
from streamrep.serving.http.request_queue import RequestQueue
from streamrep.serving.journal import checkpoints
from streamrep.serving.journal.journal import Journal, folder_of
from streamrep.serving.json_requests import parse


class Echo:
    """It takes two requests in a turn, and fails to begin or to finish one that says so."""

    path, embeds = None, False

    def __init__(self):
        self.begun = []

    def begin(self, requests):
        self.begun += (taken := [request.user for request in requests[:2]])
        if "cannot begin" in taken:
            raise ZeroDivisionError

        def finish():
            if "cannot finish" in taken:
                raise OSError("the disk is full")
            return [{"echo": user} for user in taken]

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


@pytest.fixture(autouse=True)
def no_limit_on_time(monkeypatch):
    monkeypatch.setattr(request_queue, "_GROUP_SECONDS", 60)


def test_a_long_caller_goes_to_the_back_and_no_reply_waits_for_a_later_part_of_anothers_work():
    sent = (0, ["a1", "a2", "a3"], False), (1, ["b"], False), (2, ["c2"], True), (3, ["d"], False)
    with answers(Echo(), *sent) as writes:
        assert [next(writes) for _ in range(3)] == [
            [(0, "a1"), (0, "a2"), (1, "b")],
            [(2, "c2"), (3, "d")],
            [(0, "a3")],
        ]


def test_most_of_those_who_wait_share_a_write_and_the_rest_keep_the_model_busy():
    with answers(Echo(), *((n, [n], False) for n in range(32))) as writes:
        assert next(writes) == [(n, n) for n in range(20)]


@pytest.mark.parametrize(("fault", "raised"), [("cannot begin", StateError), ("cannot finish", OSError)])
def test_after_a_failure_nothing_is_begun_or_answered(monkeypatch, fault, raised):
    monkeypatch.setattr(request_queue, "_GROUP_SECONDS", 0)
    backend = Echo()

    def ask():
        with answers(backend, (0, ["a", "b", fault, "c", "d", "e"], False)) as writes:
            assert [next(writes), next(writes)] == [[(0, "a"), (0, "b")], None]

    with pytest.raises(raised):
        ask()
    assert backend.begun == ["a", "b", fault, "c"]


def test_a_journals_turns_share_a_write(tmp_path, monkeypatch):
    with Journal(tmp_path / "shop", Recommender(range(5), seed=0)) as journal:
        backend, writes = JournalBackend(journal), []
        monkeypatch.setattr("streamrep.storage.decision_log.sync_file", writes.append)
        turns = [backend.begin([Recommend.of(user)]) for user in "ab"]
        assert not writes
        for turn in turns:
            assert (turn.finish()[0]["type"], len(writes)) == ("slate", 1)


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


def test_the_server_hears_of_a_new_text_model_before_the_reply_that_set_it():
    class Configured(Echo):
        @property
        def embeds(self):
            return bool(self.begun)

    ours, theirs = channel.pair()
    with contextlib.closing(ours), contextlib.closing(theirs):
        theirs.requests.sendall(channel.encode([(0, [Recommend.of("a")], False)]))
        theirs.requests.shutdown(socket.SHUT_WR)
        RequestQueue(Configured(), ours).run()
        before, after, replies = channel.Decoder().feed(theirs.requests.recv(65_536))
    assert (before.embeds, after.embeds, len(replies)) == (False, True, 1)


def test_a_busy_service_leaves_ten_seconds_between_checkpoints(tmp_path, monkeypatch):
    now = [0.0]
    monkeypatch.setattr(checkpoints.time, "monotonic", lambda: now[0])
    monkeypatch.setattr(checkpoints, "_BUSY_CALLS", 1)
    with Journal(tmp_path / "shop", Recommender(range(5), seed=0), clock=lambda: 1.0) as journal:
        backend, writer, written = JournalBackend(journal), folder_of(journal).checkpoints, []
        for now[0] in 9, 11, 20, 22:
            writer.busy = 1e3
            backend.begin([Recommend.of("ann")]).finish()
            with writer.turn:
                written.append(writer.written)
    assert written == [1, 2, 2, 3]
