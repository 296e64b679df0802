"""Idle connections, long requests beside short ones, and what other programs need of the replies."""

import contextlib
import json
import os
import resource
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from serving.folders import lines_of
from slow import slow

from streamrep import Recommender
from streamrep.serving import backends
from streamrep.serving.http import connections, server


def connect(client):
    return socket.create_connection((client.base_url.host, client.base_url.port), timeout=30)


def read_to_the_end(connection):
    with contextlib.suppress(ConnectionResetError):
        return b"".join(iter(lambda: connection.recv(65_536), b""))
    return b""


@pytest.mark.parametrize(
    "sent",
    [
        b"",
        b"POST /v1/stats HTTP/1.1\r\nhost: local",
        b"POST /v1/stats HTTP/1.1\r\ncontent-length: 9\r\n\r\n{",
        b"GET /health HTTP/1.1\r\n\r\n",
        b"GET /health HTTP/1.1\r\n\r\n\r\n",
    ],
    ids=["nothing", "half the headers", "half a body", "a request", "a request and a blank line"],
)
@slow
def test_a_connection_that_says_no_more_is_closed(serve, monkeypatch, sent):
    for name in "HEADERS", "BODY", "IDLE":
        monkeypatch.setattr(connections, name, 1.0 if name == "IDLE" else 0.2)
    with connect(client := serve()) as connection:
        connection.sendall(sent)
        assert (b"200 OK" in read_to_the_end(connection)) == sent.startswith(b"GET")
    assert client.get("/health").status_code == 200


def test_endless_headers_are_refused(serve):
    with connect(serve()) as connection, contextlib.suppress(ConnectionError):
        connection.sendall(b"GET /health HTTP/1.1\r\n")
        for _ in range(100):
            connection.sendall(b"x: " + b"y" * 10_000 + b"\r\n")
            time.sleep(0.001)
        assert b"200 OK" not in read_to_the_end(connection)


@slow
def test_idle_connections_leave_files_for_the_journal_and_room_for_clients(tmp_path):
    def limit():
        resource.setrlimit(resource.RLIMIT_NOFILE, (200, 200))

    arguments = (
        "-m",
        "streamrep",
        "serve",
        "--port",
        "0",
        "--state",
        tmp_path / "state",
        "--checkpoint-bytes",
        "1",
    )
    with contextlib.ExitStack() as stack:
        process = stack.enter_context(
            subprocess.Popen([sys.executable, *arguments], stdout=subprocess.PIPE, preexec_fn=limit)
        )
        stack.callback(process.kill)
        address = "127.0.0.1", int(process.stdout.readline().rpartition(b":")[2])
        for _ in range(400):
            stack.enter_context(socket.create_connection(address))
        for route in b"POST /v1/erase_user", b"GET /v1/backup", b"POST /v1/export_user":
            with socket.create_connection(address, timeout=60) as connection:
                head = b" HTTP/1.1\r\nconnection: close\r\ncontent-length: 10\r\n\r\n"
                connection.sendall(route + head + b'{"user":1}')
                assert read_to_the_end(connection).startswith(b"HTTP/1.1 200")


def test_a_request_that_outlasts_a_stop_is_told_to_try_again(serve, monkeypatch):
    monkeypatch.setattr(server, "_GRACE", 0.1)
    with connect(client := serve()) as connection:
        connection.sendall(b"POST /v1/stats HTTP/1.1\r\nexpect: 100-continue\r\ncontent-length: 9\r\n\r\n")
        assert connection.recv(100).startswith(b"HTTP/1.1 100")
        client.stop()
        reply = read_to_the_end(connection)
    assert (reply[:12], b"the service is stopping" in reply) == (b"HTTP/1.1 503", True)


def test_a_long_batch_takes_turns_with_other_clients_and_keeps_its_order(serve, tmp_path, monkeypatch):
    monkeypatch.setattr(backends, "_TURN_SECONDS", 0)
    client, batch = serve(), [{"type": "recommend", "user": "batch", "key": n} for n in range(300)]
    with ThreadPoolExecutor(1) as pool:
        long = pool.submit(client.post, "/v1/batch", json={"requests": batch})
        for _ in range(5_000):
            if long.done():
                break
            client.post("/v1/recommend", json={"user": "other"})
    replies = long.result().json()["replies"]
    ids = [reply["decisions"][0]["id"] for reply in replies]
    assert ([reply["key"] for reply in replies], ids) == (list(range(300)), sorted(ids))
    assert ids[-1] - ids[0] > 305


def test_many_items_are_checked_whole_and_added_in_parts(serve, tmp_path):
    client, items = serve(Recommender(seed=0)), {f"i{n}": {"price": n, "v": [0.5, 1.0]} for n in range(1_500)}
    for last, words in ({"price": [1, "a"]}, "item 'z'"), ({"v": [1.0]}, "1 entries"):
        reply = client.post("/v1/add_items", json={"items": items | {"z": last}})
        assert (reply.status_code, words in reply.json()["message"]) == (400, True)
    names = {f"i{n}": {f"name {n}": 1} for n in range(1_500)}
    assert "attribute names" in client.post("/v1/add_items", json={"items": names}).json()["message"]
    assert "twice" in client.post("/v1/add_items", json={"items": [*range(3_000), "7"]}).json()["message"]
    assert client.journal.recommender.items == []
    request = {"type": "add_items", "items": items, "key": "load"}
    assert client.post("/v1/add_items", json=request).json()["key"] == "load"
    client.post("/v1/update_item", json={"item": "i0", "attributes": {"price": -1}})
    assert client.post("/v1/batch", json={"requests": [request]}).json()["replies"][0]["type"] == "ok"
    assert [entry.item for entry in client.journal.preview(None, where={"price": {"max": -1}})] == ["i0"]
    assert client.journal.recommender.items == list(items)
    assert 5 < sum(line["type"] == "add_items" for line in lines_of(tmp_path / "shop")) < 20
    client.post("/v1/retire_items", json={"items": [*range(20_000), *list(items)[1:]]})
    assert client.journal.recommender.items == ["i0"]


@pytest.mark.parametrize(
    ("route", "body", "words"),
    [
        ("recommend", {"user": 1, "eligible": list(range(30_000))}, "eligible is too large"),
        ("add_items", {"items": {"a": {str(n): [0.5] * 8_000 for n in range(20)}}}, "one of the items"),
        ("batch", {"requests": [{"type": "recommend", "user": 1, "k": 10_000}] * 51}, "510,000 places"),
    ],
)
def test_what_cannot_be_done_in_short_turns_is_refused(serve, route, body, words):
    reply = serve().post(f"/v1/{route}", json=body)
    assert (reply.status_code, words in reply.json()["message"]) == (400, True)


def test_a_body_of_megabytes_is_taken_or_refused_as_a_short_one_is(serve):
    client = serve(key={"STREAMREP_API_KEY": "all", "STREAMREP_SITE_KEY": "site"})

    def post(route, body, key, padding):
        content, headers = json.dumps(body) + " " * padding, {"authorization": f"Bearer {key}"}
        reply = client.post(route, content=content, headers=headers)
        return reply.status_code, reply.json()

    slate = {"type": "recommend", "user": "ana", "key": 1}
    for *request, status in [
        ("/v1/recommend", slate, "all", 200),
        ("/v1/recommend", slate | {"k": "3"}, "all", 400),
        ("/v1/batch", {"requests": [slate, {"type": "dance"}]}, "all", 200),
        ("/v1/batch", {"requests": [{"type": "erase_user", "user": "ana"}]}, "site", 403),
        ("/personalizer/v1.0/rank", {"actions": [{"id": "a"}], "eventId": "e"}, "site", 201),
        ("/personalizer/v1.0/events/e/reward", {"value": "much"}, "site", 400),
    ]:
        long = post(*request, 2_000_000)
        assert (long[0], long) == (status, post(*request, 0))


def test_an_id_that_javascript_would_round_goes_out_as_text(serve):
    big, small = 2**53 + 1, 2**53 - 1
    client = serve(Recommender({big: {"kind": "tea"}, small: {"kind": "tea"}}, seed=0))
    slate = client.post("/v1/recommend", json={"user": "ana", "k": 2}).json()["decisions"]
    assert {place["item"] for place in slate} == {str(big), small}
    assert client.post("/v1/feedback", json={"user": "ana", "item": str(big), "reward": 1}).status_code == 200
    for route, body in {
        "preview": {"user": "ana", "k": 2},
        "similar": {"item": small},
        "explain": {"user": "ana", "item": str(big)},
        "export_user": {"user": "ana", "log": True},
    }.items():
        text = client.post(f"/v1/{route}", json=body).text
        assert 0 < text.count(f'"{big}"') == text.count(str(big))


def test_health_answers_head_and_the_schema_needs_a_type_in_a_batch(serve):
    client = serve(key="secret")
    assert client.head("/health", headers={"authorization": ""}).status_code == 200
    batch = client.get("/openapi.json").json()["components"]["schemas"]["Batch"]
    assert batch["properties"]["requests"]["items"]["required"] == ["type"]


@pytest.mark.skipif(sys.platform != "linux", reason="containers are Linux")
def test_the_containers_health_check_follows_the_port_and_ignores_a_proxy(serve):
    port, script = serve().base_url.port, Path(__file__).parents[3] / "docker" / "health.py"
    with subprocess.Popen(
        [sys.executable, "-c", "input()", "--port", str(port)], stdin=subprocess.PIPE
    ) as like:
        proxy = {"http_proxy": "not a proxy"}
        done = subprocess.run([sys.executable, script, str(like.pid)], env=os.environ | proxy, check=False)
        like.communicate(b"\n")
    assert done.returncode == 0


@pytest.mark.parametrize("name", ["recommend", "preview"])
def test_a_slate_that_would_really_be_long_is_refused(serve, name):
    client = serve(Recommender({n: {"price": n} for n in range(2_001)}, seed=0))
    refused = client.post(f"/v1/{name}", json={"user": "ana", "k": 10_000})
    assert (refused.status_code, client.journal.stats().decisions) == (400, 0)
    assert "2,001 places" in refused.json()["message"]
    reply = client.post(
        f"/v1/{name}", json={"user": "ana", "k": 10_000, "where": {"price": {"max": 4}}}
    ).json()
    assert len(reply.get("decisions") or reply["items"]) == 5


@slow
def test_an_export_of_megabytes_comes_whole_alone_and_in_a_batch(serve):
    client = serve(Recommender(range(2_000), seed=0))
    for _ in range(10):
        client.post("/v1/recommend", json={"user": "ana", "k": 2_000})
    asked = {"user": "ana", "log": True}
    alone = client.post("/v1/export_user", json=asked)
    batch = client.post("/v1/batch", json={"requests": [asked | {"type": "export_user"}] * 2})
    held = client.journal.export_user("ana", log=True)
    assert len(alone.content) > 1_000_000
    assert (len(held["pending"]), len(held["log"])) == (20_000, 10)
    for reply in alone.json(), *batch.json()["replies"]:
        assert (reply["data"]["pending"], reply["data"]["log"]) == (held["pending"], held["log"])
