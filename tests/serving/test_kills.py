"""`kill -9` at random moments loses nothing that was acknowledged, and repeats nothing."""

import contextlib
import json
import os
import signal
import time

import numpy as np
import pytest
from slow import slow

from streamrep import Agent
from streamrep.adapters.journal import Journal
from streamrep.serving import json_stream
from streamrep.serving.bootstrap import Sources, open_folder
from streamrep.serving.journal.idempotency_keys import digest

KILLS = 60
#: These lives are the real command. The rest run its two functions in a fork, which starts far sooner.
REAL = (20, 40, 59)
SETTINGS = {"dim": 3, "seed": 0, "min_exploration": 0.2}
WINDOW = 12


class Client:
    """Keeps a window of requests in flight, and after a kill sends the unanswered ones again."""

    def __init__(self):
        self.rng = np.random.default_rng(0)
        self.sent, self.replies, self.unrewarded = [], [], []

    def next_request(self):
        request = {"type": "choose", "task": int(self.rng.integers(6))}
        request["candidates"] = self.rng.normal(size=(4, 3)).tolist()
        if self.unrewarded and self.rng.random() < 0.5:
            number = self.unrewarded.pop(self.rng.integers(len(self.unrewarded)))
            request = {"type": "reward", "id": number, "reward": self.rng.normal()}
        elif self.rng.random() < 0.2:
            request["size"] = 2
        self.sent.append(request | {"key": len(self.sent)})
        return self.sent[-1]

    def converse(self, requests, replies, count):
        backlog = self.sent[len(self.replies) :]
        backlog += [self.next_request() for _ in range(WINDOW - len(backlog))]
        for request in backlog:
            self.send(requests, request)
        for _ in range(count):
            self.take(replies.readline())
            self.send(requests, self.next_request())

    def send(self, requests, request):
        requests.write(json.dumps(request).encode() + b"\n")
        requests.flush()

    def take(self, line):
        reply = json.loads(line)
        assert reply["type"] != "error"
        assert reply["key"] == len(self.replies)
        self.replies.append(reply)
        self.unrewarded += [decision["id"] for decision in decisions_in(reply)]


def decisions_in(reply):
    return [reply] if reply["type"] == "decision" else reply.get("decisions", [])


@contextlib.contextmanager
def forked(folder, keep_log):
    (its_input, requests), (replies, its_output) = os.pipe(), os.pipe()
    if (child := os.fork()) == 0:
        try:
            journal = open_folder(
                folder, Sources(), SETTINGS | {"keep_log": keep_log} | {"checkpoint_bytes": 1}, False
            )
            json_stream.serve(journal, os.fdopen(its_input, "rb"), os.fdopen(its_output, "wb"))
        finally:
            os._exit(1)
    os.close(its_input)
    os.close(its_output)
    with open(requests, "wb") as requests, open(replies, "rb") as replies:
        try:
            yield child, requests, replies
        finally:
            os.kill(child, signal.SIGKILL)
            status = os.waitpid(child, 0)[1]
    assert os.WIFSIGNALED(status)


@contextlib.contextmanager
def launched(launch, folder):
    process = launch("-m", "streamrep", "stream", "--state", folder, "--checkpoint-bytes", 1)
    yield process.pid, process.stdin, process.stdout
    assert process.wait() == -signal.SIGKILL


@pytest.mark.parametrize("keep_log", [True, False], ids=["kept", "trimmed"])
@slow
def test_sixty_kills_lose_nothing(tmp_path, launch, logged, keep_log):
    warm = Agent(**SETTINGS)  # so that the forks inherit loaded kernels
    for step in range(300):
        warm.observe(warm.choose(np.eye(3), step // 10).id, step % 3)
        warm.choose_slate(np.eye(3), 1, step // 10)
    folder, client, moments = tmp_path / "state", Client(), np.random.default_rng(1)
    for life in range(KILLS):
        real = keep_log and life in REAL
        with launched(launch, folder) if real else forked(folder, keep_log) as (pid, requests, replies):
            # With no reply awaited, the kill comes while the folder is being created or recovered.
            client.converse(requests, replies, 0 if life % 4 == 0 and not real else moments.integers(1, 25))
            time.sleep(moments.exponential(0.003 if life % 4 == 0 else 0.0005))
            os.kill(pid, signal.SIGKILL)
            for line in replies:
                if line.endswith(b"\n"):
                    client.take(line)

    with Journal(folder) as journal:
        stats, keys = journal.agent.stats, list(journal._folder.state.receipts)
    acknowledged = [decision for reply in client.replies for decision in decisions_in(reply)]
    assert len(acknowledged) > 200

    # The requests were applied in order, once each: all that were answered, and perhaps some that were not.
    assert keys == list(map(digest, range(len(keys))))
    assert len(client.replies) <= len(keys) <= len(client.sent)
    if keep_log:
        assert [record["key_hash"] for record in logged(folder) if "key_hash" in record] == keys
        assert [line["id"] for line in logged(folder, "decision")] == list(range(stats.decisions))
        assert logged(folder, "ignored_reward") == []
        assert stats.pending == stats.decisions - len(logged(folder, "reward"))

    # The answers and the final state are those of an agent that was never killed.
    agent, expected = Agent(**SETTINGS), []
    for request in client.sent[: len(keys)]:
        if request["type"] == "reward":
            agent.observe(request["id"], request["reward"])
        elif "size" in request:
            expected += agent.choose_slate(request["candidates"], 2, request["task"])
        else:
            expected.append(agent.choose(request["candidates"], request["task"]))
    assert [(d["id"], d["index"], d["propensity"]) for d in acknowledged] == [
        (d.id, d.index, d.propensity) for d in expected[: len(acknowledged)]
    ]
    assert stats == agent.stats
    assert journal.agent.choose(task=0).action.tolist() == agent.choose(task=0).action.tolist()
