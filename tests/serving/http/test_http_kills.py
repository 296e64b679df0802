"""The command as a process: killed at random under concurrent clients, stopped by a signal, and refused."""

import itertools
import json
import os
import random
import signal
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx
import pytest
from slow import slow

from streamrep import Recommender
from streamrep.serving.journal.journal import Journal

CLIENTS, KILLS = 6, 3


class Shopper:
    """Asks for slates and rewards them. What a kill leaves unanswered is sent again, with its key."""

    def __init__(self, name):
        self.name, self.answered, self.keys = name, [], itertools.count()
        self.request = self.next_request(None)

    def next_request(self, reply):
        key = f"{self.name}-{next(self.keys)}"
        if reply and reply["type"] == "slate":
            return {"type": "reward", "id": reply["decisions"][0]["id"], "reward": 1, "key": key}
        return {"type": "recommend", "user": self.name, "k": 2, "key": key}

    def shop(self, client, count, answered):
        for _ in range(count):
            try:
                reply = client.post(f"/v1/{self.request['type']}", json=self.request)
            except httpx.TransportError:
                return
            assert reply.status_code == 200, reply.text
            self.answered.append((self.request, reply.json()))
            self.request = self.next_request(reply.json())
            answered.release()

    def counts(self):
        slates = sum(request["type"] == "recommend" for request, _ in self.answered)
        return 2 * slates, len(self.answered) - slates


@slow
def test_no_answered_request_is_lost_or_applied_twice(command, tmp_path):
    Recommender(range(50), seed=0).save(tmp_path / "saved")
    arguments = "--state", tmp_path / "shop", "--from", tmp_path / "saved", "--checkpoint-bytes", 20_000
    rng, shoppers = random.Random(0), [Shopper(f"u{number}") for number in range(CLIENTS)]

    def totals(process):
        stats = process.client.post("/v1/stats").json()
        answered = tuple(map(sum, zip(*(shopper.counts() for shopper in shoppers), strict=True)))
        return (stats["decisions"], stats["rewards"]), answered

    for ending in [signal.SIGKILL] * KILLS + [signal.SIGTERM]:
        process, answered = command(*arguments), threading.Semaphore(0)
        held, told = totals(process)
        assert all(a >= b for a, b in zip(held, told, strict=True))
        with ThreadPoolExecutor(CLIENTS) as pool:
            calls = [pool.submit(shopper.shop, process.client, 2_000, answered) for shopper in shoppers]
            for _ in range(rng.randrange(20, 120)):
                assert answered.acquire(timeout=120)
            process.send_signal(ending)
            assert process.wait(60) == (0 if ending == signal.SIGTERM else -ending), process.log()
            for call in calls:
                call.result()
    assert all(json.loads(line)["level"] in ("info", "warning") for line in process.log().splitlines())

    process = command("--state", tmp_path / "shop")
    for shopper in shoppers:
        shopper.shop(process.client, 1, answered)
    history = [pair for shopper in shoppers for pair in shopper.answered]
    again = process.client.post("/v1/batch", json={"requests": [request for request, _ in history]}).json()
    assert [reply | {"events": []} for reply in again["replies"]] == [r | {"events": []} for _, r in history]
    held, told = totals(process)
    assert held == told
    ids = [place["id"] for _, reply in history for place in reply.get("decisions", ())]
    assert sorted(ids) == list(range(held[0]))


@slow
@pytest.mark.skipif(sys.platform != "linux", reason="it finds the server's process in /proc")
@pytest.mark.parametrize(
    ("model", "server", "status"),
    [(signal.SIGKILL, 0, -signal.SIGKILL), (0, signal.SIGKILL, 1), (signal.SIGINT, signal.SIGINT, 0)],
    ids=["the model is killed", "the server is killed", "both are interrupted"],
)
def test_neither_process_outlives_the_other(command, tmp_path, model, server, status):
    Recommender(range(5), seed=0).save(tmp_path / "saved")
    process = command("--state", tmp_path / "shop", "--from", tmp_path / "saved")
    process.client.post("/v1/recommend", json={"user": "ana"}).raise_for_status()
    child = Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split()[0]
    os.kill(int(child), server)
    os.kill(process.pid, model)
    assert process.communicate(timeout=60)[0] == ""  # the pipe ends only once both have gone
    assert process.returncode == status
    assert ("serves HTTP was killed" in process.log()) == (status == 1)
    with Journal(tmp_path / "shop") as journal:
        assert journal.stats().decisions == 1


@pytest.mark.parametrize(
    ("arguments", "words"), [((), "give --state DIR"), (("--host", "shop.example"), "STREAMREP_API_KEY")]
)
def test_a_start_that_cannot_work_says_why(command, arguments, words):
    process = command(*arguments)
    assert process.wait(60) == 1
    assert words in process.log()
