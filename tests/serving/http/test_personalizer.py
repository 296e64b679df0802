"""Personalizer's loop, through Microsoft's own client and as raw requests."""

import json
import random
import shutil
from collections import Counter, deque

import pytest
from azure.ai.personalizer import PersonalizerClient
from azure.core.credentials import AzureKeyCredential
from azure.core.exceptions import HttpResponseError
from slow import slow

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


@pytest.mark.parametrize("deferred", [False, True])
@pytest.mark.parametrize("context", [{}, {"time": "day"}], ids=["no context", "a context"])
@slow
def test_a_late_reward_is_learned_against_the_features_at_its_rank(tmp_path, context, deferred):
    draw, waiting, hits = random.Random(0), deque(), []
    start = Recommender(seed=0, reward_timeout=600, default_reward=0)
    with Journal(tmp_path / "state", start) as journal, journal.batch():
        for turn in range(400):
            best = draw.choice("abcd")
            actions = {
                id: {"offer": "sale" if id == best else "none", "price": draw.random()} for id in "abcd"
            }
            hits.append(
                journal.run(Rank.of(str(turn), actions, context, [], deferred))["rewardActionId"] == best
            )
            waiting.append((str(turn), float(hits[-1])))
            if len(waiting) > 10:
                journal.run(Activate.of(waiting[0][0]))
                journal.run(RewardEvent.of(*waiting.popleft()))
    assert sum(hits[-200:]) >= 192


def test_arrays_of_any_length_and_any_number_of_names_are_taken(serve):
    client = serve(Recommender(seed=0))
    for turn in range(5):
        own = {f"name {turn} {n}": n if n % 2 else "word" for n in range(1_100 if turn == 4 else 300)}
        actions = [
            {"id": f"{turn} {n}", "features": [{"grams": [100] * (n + turn + 1)}, own]} for n in range(3)
        ]
        body = {"actions": actions, "contextFeatures": [own, {"screen": [1.0] * (turn + 1)}]}
        reply = client.post("/personalizer/v1.1-preview.3/rank", json=body)
        assert (reply.status_code, len(reply.json()["ranking"])) == (201, 3)
        event = reply.json()["eventId"]
        assert client.post(f"/personalizer/v1.0/events/{event}/reward", json={"value": 1}).status_code == 204


def test_many_actions_are_ranked_in_parts_and_a_bad_one_adds_none(serve):
    client = serve(Recommender(seed=0))
    actions = [{"id": f"a{n}", "features": [{"n": n, "kind": "tea"}]} for n in range(1_000)]
    bad = {"actions": [*actions[1:], {"id": "z", "features": [{"n": 1e300}]}]}
    assert client.post("/personalizer/rank", json=bad).status_code == 400
    assert client.journal.recommender.items == []
    first, again = (
        client.post("/personalizer/rank", json={"actions": actions, "eventId": "e"}) for _ in "12"
    )
    assert (len(first.json()["ranking"]), again.json()) == (1_000, first.json())
    assert client.journal.agent.stats.decisions == 1


def test_microsofts_javascript_client(serve, node):
    server = serve(Recommender(seed=0), key="secret")
    said = json.loads(node("personalizer.mjs", str(server.base_url), "secret"))
    assert said == {"statuses": ["201", "204", "201", "204", "204"], "ranked": 2, "refusal": "BadArgument"}
    assert server.journal.agent.stats.rewards == 2
