"""`stream` and `serve` on a queue, as processes."""

import json
import signal
from collections import Counter

import httpx
import numpy as np
from slow import slow

from streamrep import Recommender
from streamrep.serving.journal.journal import Journal
from streamrep.serving.json_requests import answer, parse

ITEMS = ["tea", "jam", "oil", "rye", "egg"]
#: The command, with a clock that stands still, since scores depend on the time.
AT_ONE_TIME = """
import runpy
from streamrep.serving.journal.journal import Journal
Journal.__init__.__kwdefaults__["clock"] = lambda: 1e9
runpy.run_module("streamrep", run_name="__main__")
"""


def traffic(journal, count):
    """Commands for a shop, with the replies that an unbroken journal gives."""
    rng, commands, replies, shown = np.random.default_rng(0), [], [], []
    for _ in range(count):
        user, draw = f"user-{rng.integers(40)}", rng.random()
        if draw < 0.02:
            command = {"type": "erase_user", "user": user}
        elif draw < 0.1:
            command = {"type": "feedback", "user": user, "item": ITEMS[rng.integers(5)], "reward": 1}
        elif draw < 0.6 and shown:
            place = shown.pop(rng.integers(len(shown)))
            command = {"type": "reward", "id": place["id"], "reward": int(place["item"] < "p")}
        else:
            command = {"type": "recommend", "user": user, "k": 2}
        commands.append(command | {"key": len(commands)} if draw > 0.9 else command)
        replies.append(answer(journal, parse(commands[-1])))
        shown += replies[-1].get("decisions", [])[:1]
    return commands, replies


def knowledge(journal):
    """What the shop knows of each user, as its counters and their next slates."""
    return journal.stats(), [journal.recommend(f"user-{number}", 5) for number in range(40)]


@slow
def test_kills_leave_the_state_of_an_unbroken_run(queue, launch, until, tmp_path):
    Recommender(ITEMS, seed=0, max_tasks=5).save(tmp_path / "shop")
    with Journal(tmp_path / "unbroken", Recommender.load(tmp_path / "shop"), clock=lambda: 1e9) as journal:
        with journal.batch():
            commands, replies = traffic(journal, 1_400)
        expected = knowledge(journal)
    command = ["-c", AT_ONE_TIME, "stream", "--state", tmp_path / "state", "--from", tmp_path / "shop"]
    command += ["--queue", queue.url, "--checkpoint-bytes", 20_000]
    for start in range(0, 1_400, 700):
        queue.send(*commands[start : start + 700], b"?")
        process, before = launch(*command), len(queue.read("replies"))
        assert process.stderr.readline().startswith(b"Ready")
        until(lambda: len(queue.read("replies")) > before)  # noqa: B023
        process.kill()
        process.wait()
    last = launch(*command, "--drain")
    assert last.wait() == 0, last.stderr.read()
    with Journal(tmp_path / "state", clock=lambda: 1e9) as journal:
        assert knowledge(journal) == expected
    published = {reply.pop("source"): reply for reply in queue.read("replies")}
    for reply in published.values():
        reply.pop("user", None)
    # A start may erase a user before the replies that a kill left in the outbox are published.
    erased = {command["user"] for command in commands if command["type"] == "erase_user"}
    owed = [
        reply for command, reply in zip(commands, replies, strict=True) if command.get("user") not in erased
    ]
    owed, found, made = (Counter(map(json.dumps, each)) for each in (owed, published.values(), replies))
    assert owed <= found <= made
    assert len({letter["source"] for letter in queue.read("dead_letters")}) == 2


@slow
def test_the_service_learns_from_a_queue_and_publishes_its_decisions(kafka_queue, launch, until, tmp_path):
    queue = kafka_queue
    Recommender(ITEMS, seed=0).save(tmp_path / "shop")
    options = ["--state", tmp_path / "state", "--from", tmp_path / "shop", "--port", 0, "--queue", queue.url]
    process = launch("-m", "streamrep", "serve", *options)
    address = process.stdout.readline().split()[-1].decode()
    with httpx.Client(base_url=address, timeout=120, trust_env=False) as client:
        slate = client.post("/v1/recommend", json={"user": "ana"}).json()
        assert until(lambda: queue.read("replies")) == [slate | {"source": "http", "user": "ana"}]
        queue.send({"type": "reward", "id": slate["decisions"][0]["id"], "reward": 1})
        until(lambda: "streamrep_queue_messages_total 1.0" in client.get("/metrics").text)
        assert "streamrep_queue_lag 0.0" in client.get("/metrics").text
        assert client.post("/v1/stats").json()["rewards"] == 1
    process.send_signal(signal.SIGTERM)
    assert process.wait() == 0
    assert len(queue.read("replies")) == 2


@slow
def test_a_wrong_password_stops_the_stream_at_its_start(redis_queue, launch, tmp_path):
    url = redis_queue.url.replace("cret", "crets")
    process = launch("-m", "streamrep", "stream", "--state", tmp_path, "--dim", 2, "--queue", url)
    (line,) = process.stderr.read().decode().splitlines()
    assert (process.wait(), "password" in line, "cret" in line) == (1, True, False)
