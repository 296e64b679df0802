"""The requests over HTTP: their replies, refusals, shared writes and load shedding."""

import errno
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from prometheus_client.parser import text_string_to_metric_families

from streamrep import Agent
from streamrep.serving.commands.agent import Stats
from streamrep.serving.commands.base import Deferred
from streamrep.serving.http.middleware import MAX_BODY
from streamrep.serving.json_requests import public_requests


class Held:
    """A backend that waits for `go` before it answers a client, and notes how many came in each turn."""

    def __init__(self, backend):
        self.backend, self.turns = backend, []
        self.entered, self.go = threading.Event(), threading.Event()

    def begin(self, requests):
        if count := sum(request.public for request in requests):
            self.entered.set()
            assert self.go.wait(60)
            self.turns.append(count)
        return self.backend.begin(requests)

    def __getattr__(self, name):
        return getattr(self.backend, name)


@pytest.fixture
def held(serve, monkeypatch):
    """A client, its backend and its service."""
    monkeypatch.setattr("streamrep.serving.backends._TURN_SECONDS", 60)
    parts = []

    def wrap(backend):
        parts.append(Held(backend))
        return parts[0]

    async def note(service):
        parts.append(service)

    client = serve(wrap=wrap, background=[note])
    client.get("/health")
    yield client, *parts
    parts[0].go.set()


def until(condition):
    for _ in range(6_000):
        if condition():
            return
        time.sleep(0.01)
    raise AssertionError("it did not happen within a minute")


def test_a_slate_is_rewarded_and_a_retry_is_not_applied_twice(serve):
    client = serve()
    request = {"user": "ana", "k": 4, "key": "page"}
    slate = client.post("/v1/recommend", json=request).json()
    assert {place["item"] for place in slate["decisions"]} == {"tea", "jam", "oil", 7}
    assert client.post("/v1/recommend", json=request).json() == slate
    reply = client.post("/v1/reward", json={"id": slate["decisions"][0]["id"], "reward": 1})
    assert reply.json() == {"type": "ok", "id": 0, "events": []}
    stats = client.post("/v1/stats").json()
    assert (stats["decisions"], stats["rewards"]) == (4, 1)


def test_a_bare_agent_is_served_too(serve):
    client = serve(Agent(2, seed=0))
    assert client.post("/v1/choose", json={"candidates": [[1, 0], [0, 1]]}).json()["index"] in (0, 1)
    assert client.post("/v1/recommend", json={"user": "ana"}).status_code == 400


@pytest.mark.parametrize(
    ("path", "body", "status", "words"),
    [
        ("recommend", b'{"user": "ana", "k": "3"}', 400, "k:"),
        ("recommend", b'{"user": "ana", "k": 0}', 400, "k must"),
        ("recommend", b'{"user": "ana", "kk": 1}', 400, "kk:"),
        ("recommend", b'{"user": "ana", "type": "stats"}', 400, "type:"),
        ("feedback", b'{"user": "ana", "item": "tea", "reward": NaN}', 400, "reward"),
        ("feedback", b'{"user": "ana", "reward": 1}', 400, "item:"),
        ("reward", b'{"id": 5, "reward": 1}', 400, "id"),
        ("recommend", b'{"user": "\xff"}', 400, "invalid JSON"),
        ("recommend", b"[]", 400, "JSON object"),
        ("recommend", b"[" * 100_000, 400, "200 levels"),
        ("recommend", b" " * (MAX_BODY + 1), 413, "8,000,000 bytes"),
        ("recommend", [b" " * 1_000_000] * 9, 413, "8,000,000 bytes"),
        ("batch", b"[]", 400, "requests"),
        ("batch", b'{"requests": [%b]}' % b",".join([b"{}"] * 1_001), 400, "the limit is 1,000"),
        ("advance", b'{"read": true}', 404, "/openapi.json"),
    ],
    ids=lambda value: str(value)[:24] if not isinstance(value, list) else "chunks",
)
def test_a_bad_request_is_refused_by_name_and_changes_nothing(serve, tmp_path, path, body, status, words):
    client = serve()
    before = {file: file.read_bytes() for file in (tmp_path / "shop").glob("*.jsonl")}
    reply = client.post(f"/v1/{path}", content=iter(body) if isinstance(body, list) else body)
    assert (reply.status_code, reply.json()["type"]) == (status, "error")
    assert words in reply.json()["message"]
    assert before
    assert before == {file: file.read_bytes() for file in before}
    assert client.post("/v1/stats").json()["decisions"] == 0


def test_a_batch_runs_in_order_and_each_request_is_refused_by_itself(serve):
    requests = [
        {"type": "recommend", "user": "ana"},
        {"type": "reward", "id": 9, "reward": 1, "key": "late"},
        {"type": "dance"},
        {"type": "reward", "id": 0, "reward": 1},
        {"type": "stats"},
    ]
    replies = serve().post("/v1/batch", json={"requests": requests}).json()["replies"]
    assert [reply["type"] for reply in replies] == ["slate", "error", "error", "ok", "stats"]
    assert (replies[1]["key"], replies[4]["rewards"]) == ("late", 1)


def test_requests_that_wait_together_share_a_turn_and_none_is_answered_before_it_ends(held):
    client, backend, service = held
    with ThreadPoolExecutor(9) as pool:
        calls = [pool.submit(client.post, "/v1/recommend", json={"user": 0})]
        backend.entered.wait(60)
        calls += [pool.submit(client.post, "/v1/recommend", json={"user": user}) for user in range(8)]
        until(lambda: service.waiting >= 9)
        assert client.get("/health").status_code == 200
        assert not any(call.done() for call in calls)
        backend.go.set()
        assert sorted(call.result().json()["decisions"][0]["id"] for call in calls) == list(range(9))
    assert backend.turns[0] == 1
    assert len(backend.turns) <= 3  # the monitor's own request may have been counted among the nine


@pytest.mark.parametrize("limits", [{"MAX_WAITING": 2}, {"MAX_WAIT": 0, "MANY": 2}])
def test_a_service_that_is_behind_turns_requests_away(held, monkeypatch, limits):
    client, backend, service = held
    with ThreadPoolExecutor(2) as pool:
        calls = [pool.submit(client.post, "/v1/recommend", json={"user": "ana"})]
        backend.entered.wait(60)
        calls.append(pool.submit(client.post, "/v1/recommend", json={"user": "bo"}))
        until(lambda: service.waiting >= 2)
        for limit, value in limits.items():
            monkeypatch.setattr(f"streamrep.serving.http.service.{limit}", value)
        reply = client.post("/v1/recommend", json={"user": "cy"})
        assert (reply.status_code, reply.headers["retry-after"]) == (503, "1")
        assert 'operation="recommend",status="503"' in client.get("/metrics").text
        backend.go.set()
        taken = sum(call.result().status_code == 200 for call in calls)
    assert 1 <= taken == client.journal.agent.stats.decisions


def test_the_metrics_come_while_the_model_is_stuck(held, monkeypatch):
    client, backend, _ = held
    monkeypatch.setattr("streamrep.serving.http.metrics._PERIOD", 0.05)
    with ThreadPoolExecutor(1) as pool:
        call = pool.submit(client.post, "/v1/recommend", json={"user": "ana"})
        backend.entered.wait(60)
        assert "streamrep_decisions_total 0.0" in client.get("/metrics").text
        backend.go.set()
        assert call.result().status_code == 200


def test_a_few_callers_wait_out_a_long_pause(held, monkeypatch):
    client, backend, service = held
    monkeypatch.setattr("streamrep.serving.http.service.MAX_WAIT", 0)
    with ThreadPoolExecutor(5) as pool:
        calls = []
        for user in range(5):
            calls.append(pool.submit(client.post, "/v1/recommend", json={"user": user}))
            until(lambda: service.waiting >= len(calls))
        backend.go.set()
        assert [call.result().status_code for call in calls] == [200] * 5


def test_a_failed_write_is_not_answered_and_stops_the_service(serve, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    client = serve()
    monkeypatch.setattr("streamrep.storage.decision_log.sync_file", full)
    assert client.post("/v1/recommend", json={"user": "ana"}).status_code == 503
    client.thread.join(60)
    assert "No space left" in str(client.ending)


@pytest.mark.parametrize(
    ("method", "fault", "words"),
    [
        ("ask", lambda *_: 1 / 0, "ZeroDivisionError"),
        ("ask", lambda *_: Deferred(lambda: 1 / 0), "ZeroDivisionError"),
        ("reply", lambda *_: {"lock": threading.Lock()}, "Unable to serialize"),
    ],
)
def test_a_fault_in_a_query_fails_that_request_alone(serve, monkeypatch, caplog, method, fault, words):
    client = serve()
    monkeypatch.setattr(Stats, method, fault)
    assert client.post("/v1/stats").status_code == 500
    assert words in caplog.text
    assert client.post("/v1/recommend", json={"user": "ana"}).status_code == 200


def test_a_missing_text_model_refuses_only_what_needs_it(serve, monkeypatch):
    monkeypatch.setitem(sys.modules, "huggingface_hub", None)
    client = serve()
    client.post("/v1/configure", json={"embed": "absent", "text": ["title"]}).raise_for_status()
    for route, body in {
        "add_items": {"items": {"mug": {"title": "A mug"}}},
        "update_item": {"item": "tea", "attributes": {"title": "Green tea"}},
    }.items():
        reply = client.post(f"/v1/{route}", json=body)
        assert (reply.status_code, "`text` extra" in reply.json()["message"]) == (400, True)
    client.post("/v1/add_items", json={"items": ["pot"]}).raise_for_status()
    assert client.journal.recommender.items[-1] == "pot"


def test_the_deepest_request_reaches_the_model_and_is_refused_there(serve):
    body = b'{"user": "ana", "context": %b1%b}' % (b'{"a":' * 198, b"}" * 198)
    reply = serve().post("/v1/recommend", content=body)
    assert (reply.status_code, "context" in reply.json()["message"]) == (400, True)


def test_the_metrics_count_requests_and_the_model(serve):
    client = serve()
    for k in (2, 1, -1):
        client.post("/v1/recommend", json={"user": "ana", "k": k})
    client.get("/no/such/page")
    families = text_string_to_metric_families(client.get("/metrics").text)
    found = {(s.name, *s.labels.values()): s.value for family in families for s in family.samples}
    assert found["streamrep_request_seconds_count", "recommend", "200"] == 2
    assert found["streamrep_request_seconds_count", "recommend", "400"] == 1
    assert found["streamrep_request_seconds_count", "other", "404"] == 1
    buckets = [count for key, count in found.items() if key[0].endswith("_bucket") and "200" in key]
    assert buckets == sorted(buckets)
    assert found["streamrep_request_seconds_bucket", "+Inf", "recommend", "200"] == buckets[-1] == 2
    assert found["streamrep_request_seconds_sum", "recommend", "200"] > 0
    assert found["streamrep_decisions_total",] == found["streamrep_pending",] == 3


def test_the_schema_has_every_request(serve):
    paths = serve().get("/openapi.json").json()["paths"]
    for name in [*public_requests(), "batch"]:
        operation = paths[f"/v1/{name}"]["post"]
        assert operation["requestBody"]["content"]["application/json"]["schema"]["$ref"]
        assert operation["responses"].keys() == {"200", "4XX", "503"}
