"""Personalizer's loop, through Microsoft's own client and as raw requests."""

import json
import shutil
from collections import Counter

import pytest
from azure.ai.personalizer import PersonalizerClient
from azure.core.credentials import AzureKeyCredential
from azure.core.exceptions import HttpResponseError

from streamrep import Recommender
from streamrep.serving.commands.personalizer import Activate, Rank, RewardEvent
from streamrep.serving.journal.journal import Journal

ACTIONS = [
    {"id": "pasta", "features": [{"taste": "salty"}, {"nutrition": {"level": 5, "vegan": False}}]},
    {"id": "ice cream", "features": [{"taste": "sweet"}, {"nutrition": {"level": 2}}]},
    {"id": "juice", "features": [{"taste": "sweet", "tags": ["drink", "cold"]}]},
]
NAMED = {"a": {"kind": "Tea"}, "b": {}, "c": {"price": 2}}


class Clock:
    now = 2e9

    def __call__(self):
        return self.now


def rank(journal, event, actions=NAMED, *, excluded=(), deferred=False):
    return journal.run(Rank.of(event, actions, {"hour": 9}, list(excluded), deferred))


def test_microsofts_client_learns_the_best_action_for_each_context(serve):
    server = serve(Recommender(seed=0), key="secret")
    best, hits = {"morning": "juice", "evening": "pasta"}, []
    with PersonalizerClient(
        str(server.base_url), AzureKeyCredential("secret"), use_env_settings=False
    ) as client:
        for turn in range(160):
            time = list(best)[turn % 2]
            reply = client.rank({"actions": ACTIONS, "contextFeatures": [{"when": {"time": time}}]})
            hits.append(reply["rewardActionId"] == best[time])
            client.reward(reply["eventId"], {"value": float(hits[-1])})
        reply = client.rank({"actions": ACTIONS, "eventId": "a/b c", "deferActivation": True})
        client.reward("a/b c", {"value": 1})
        assert server.journal.agent.stats.rewards == 160
        client.activate("a/b c")
        assert (reply["eventId"], server.journal.agent.stats.rewards) == ("a/b c", 161)
        with pytest.raises(HttpResponseError, match="actions") as refusal:
            client.rank({"actions": []})
    assert refusal.value.error.code == "BadArgument"
    assert sum(hits[-60:]) >= 57


@pytest.mark.parametrize(
    ("path", "body", "words"),
    [
        ("rank", {}, "actions: Field required"),
        ("rank", {"actions": [{"id": 7}]}, "actions[0][id]"),
        ("rank", {"actions": [{"id": "a", "features": {"x": 1}}]}, "actions[0][features]"),
        ("rank", {"actions": [{"id": "a"}, {"id": "a"}]}, "same id twice"),
        ("rank", {"actions": [{"id": "a"}], "excludedActions": ["a"]}, "excludedActions"),
        ("rank", {"actions": [{"id": "a"}], "contextFeatures": [{"x": [1, "b"]}]}, "contextFeatures: 'x'"),
        ("rank", {"actions": [{"id": "a"}, {"id": "b", "features": [{"x": 1e300}]}]}, "actions: 'b'"),
        ("events/e/reward", {"value": "high"}, "value"),
        ("events/e/reward", {"value": 1e300}, "value"),
    ],
)
def test_a_bad_request_is_refused_in_personalizers_form_and_changes_nothing(serve, path, body, words):
    client = serve(Recommender(seed=0))
    reply = client.post(f"/personalizer/v1.0/{path}", json=body)
    assert (reply.status_code, reply.json()["error"]["code"]) == (400, "BadArgument")
    assert words in reply.json()["error"]["message"]
    assert client.journal.recommender.items == []


def test_probabilities_are_true_and_an_excluded_action_is_last_with_none(tmp_path):
    weights, actions = Counter(), NAMED | {"d": {}}
    with Journal(tmp_path / "state", Recommender(seed=0, min_exploration=0.6)) as journal, journal.batch():
        for turn in range(900):
            ranking = rank(journal, f"e{turn}", actions, excluded=["b"])["ranking"]
            assert ranking[-1] == {"id": "b", "probability": 0}
            assert sorted(entry["probability"] for entry in ranking) == pytest.approx([0, 0.2, 0.2, 0.6])
            weights[ranking[0]["id"]] += 1 / ranking[0]["probability"] / 900
    assert weights == pytest.approx(dict.fromkeys("acd", 1), abs=0.2)


def test_events_survive_a_crash_and_only_changes_are_logged(tmp_path):
    folder, clock = tmp_path / "state", Clock()
    start = Recommender(seed=0, reward_timeout=600, default_reward=0, min_exploration=0.5)
    with Journal(folder, start, clock=clock) as journal:
        first, deferred = rank(journal, "one"), rank(journal, "two", deferred=True)
        rank(journal, "never shown", deferred=True)
        shutil.copytree(folder, tmp_path / "crashed")
    with Journal(tmp_path / "crashed", clock=clock) as journal:
        assert (rank(journal, "one"), journal.agent.stats.decisions) == (first, 1)
        for request in (
            Activate.of("two"),
            Activate.of("two"),
            RewardEvent.of("one", 1),
            RewardEvent.of("one", 5),
        ):
            journal.run(request)
        assert (journal.agent.stats.decisions, journal.agent.stats.rewards) == (2, 1)
        clock.now += 601
        for request in Activate.of("never shown"), RewardEvent.of("two", 1), RewardEvent.of("unknown", 1):
            journal.run(request)
        assert (journal.agent.stats.decisions, journal.agent.stats.pending) == (2, 0)
    text = (tmp_path / "crashed" / "decisions.jsonl").read_text()
    lines = list(map(json.loads, text.splitlines()))
    assert sum(line["type"] == "add_items" for line in lines) == 1
    shown = [line for line in lines if line["type"] == "recommend"][-1]
    assert shown["shown"] == [[1, *deferred["ranking"][0].values()]]
    assert (shown["eligible"], "never shown" in text) == (["a", "b", "c"], False)


def test_an_action_that_no_request_has_any_more_retires_but_the_shops_own_items_stay(tmp_path):
    clock = Clock()
    with Journal(tmp_path / "state", Recommender({"a": {"kind": "jam"}}, seed=0), clock=clock) as journal:
        rank(journal, "first")
        for day in range(9):
            clock.now += 86_400
            rank(journal, f"day {day}", {"b": {}})
        assert journal.recommender.items == ["a", "b"]
        assert [entry.item for entry in journal.preview(None, where={"kind": "tea"})] == ["a"]
