"""A request is defined once, and the journal, its recovery and the JSON replies follow from that."""

import json
import shutil
from typing import Any, Literal

import numpy as np
import pytest
from pydantic import TypeAdapter

from streamrep import InputError, Recommender, StateError, policies
from streamrep.ledger.base_agent import ledger_of
from streamrep.serving.commands import REQUESTS, Command, Outcome, Query
from streamrep.serving.journal.journal import Journal
from streamrep.serving.json_requests import answer, parse, public_requests

ITEMS = {"tea": [1, 0], "jam": [0, 1], 7: [1, 1], "oil": [0.5, 0]}


@pytest.fixture
def journal(tmp_path, request):
    policy = getattr(request, "param", None)
    shop = Recommender(list(ITEMS), list(ITEMS.values()), seed=0, min_exploration=1, policy=policy)
    with Journal(tmp_path / "shop", shop) as journal:
        yield journal


@pytest.fixture
def recovered(tmp_path):
    return lambda: Journal(shutil.copytree(tmp_path / "shop", tmp_path / "crashed"))


@pytest.fixture
def _new_requests():
    class Restock(Command):
        type: Literal["restock"] = "restock"
        item: str
        row: Any = (1, 1)

        def apply(self, target):
            target.recommender.add_items([self.item], [self.row])
            return Outcome()

    class Count(Query):
        type: Literal["count"] = "count"

        def ask(self, target):
            return len(target.recommender.items)

        def reply(self, result):
            return {"type": "count", "items": result}

    yield
    del REQUESTS["restock"], REQUESTS["count"]


@pytest.mark.usefixtures("_new_requests")
def test_a_new_record_is_a_method_a_json_request_and_a_line_of_the_log(journal, recovered, logged, tmp_path):
    journal.restock("rye", np.array([2, 3]), key=1)
    assert answer(journal, parse({"type": "restock", "item": "oat"})) == {"type": "ok", "events": []}
    assert answer(journal, parse({"type": "count"}))["items"] == journal.count() == 6
    with pytest.raises(InputError, match="row must be a number"):
        journal.restock("fig", object())
    for values, named in [((), {}), (("fig", 1, 2), {}), (("fig",), {"item": "a"}), (("fig",), {"size": 1})]:
        with pytest.raises(TypeError, match="Restock"):
            journal.restock(*values, **named)
    assert [line.get("row") for line in logged(tmp_path / "shop")[1:]] == [[2, 3], None]
    with recovered() as again:
        again.retire_items(["rye"])
        again.restock("rye", [2, 3], key=1)
        assert again.recommender.items == [*ITEMS, "oat"]
        with pytest.raises(InputError, match="another request"):
            again.restock("rye", [3, 2], key=1)


def test_a_line_of_an_unknown_type_stops_the_start(journal, recovered, monkeypatch):
    journal.retire_items(["tea"])
    monkeypatch.delitem(REQUESTS, "retire_items")
    with pytest.raises(StateError, match="'retire_items', which this release does not know"):
        recovered()


@pytest.mark.parametrize(
    "fields",
    [
        {"type": "choose"},
        {"type": "choose", "candidates": [[1, 0]], "size": 1},
        {"type": "reward", "id": 0, "reward": 1},
        {"type": "learn", "action": [1, 0], "reward": 1},
        {"type": "end_task", "task": "ana"},
        {"type": "stats", "key": 3},
        {"type": "recommend", "user": "ana", "k": 2, "key": "a"},
        {"type": "feedback", "user": "ana", "item": 7, "reward": 1},
        {"type": "add_items", "items": ["rye"], "features": [{"indices": [1], "values": [1]}]},
        {"type": "retire_items", "items": ["tea"]},
    ],
    ids=lambda fields: fields["type"],
)
@pytest.mark.parametrize("journal", [policies.Adaptive()], indirect=True)
def test_a_reply_has_its_declared_form(journal, fields):
    journal.observe(journal.choose().id, 1)
    request = parse(fields)
    TypeAdapter(request.reply_form).validate_json(json.dumps(answer(journal, request)), strict=True)


def test_every_public_request_has_a_schema_and_no_other_is_taken():
    for name, kind in public_requests().items():
        schema = kind.model_json_schema()
        assert (schema["properties"]["type"]["const"], bool(schema["description"])) == (name, True)
        assert TypeAdapter(kind.reply_form).json_schema()
    with pytest.raises(InputError, match="type must be one of"):
        parse({"type": "adopt_model", "model": ""})


def test_the_log_has_the_request_and_what_was_shown(journal, recovered, logged, tmp_path):
    journal.add_items(["rye"], np.array([[2, 3]]))
    ledger_of(journal.agent).learner.rng.random(3)  # so that the recovery would choose other items
    slate = journal.recommend("ana", 3, exclude={"oil"}, key="page")
    journal.feedback("bo", "rye", 1)
    _, _, shown, found = logged(tmp_path / "shop")
    assert (shown["type"], shown["exclude"], found["type"]) == ("recommend", ["oil"], "feedback")
    assert [place[1] for place in shown["shown"]] == [place.item for place in slate]
    with recovered() as again:
        assert again.recommend("ana", 3, exclude=["oil"], key="page") == slate
        pending = again.export_user("ana")["pending"]
        assert [(each["id"], each["action"]["item"]) for each in pending] == [(p.id, p.item) for p in slate]
        left = {place.item for place in again.recommend("ana", 9, skip_seen=True)}
        assert left == {*ITEMS, "rye"} - {place.item for place in slate}
        assert again.agent.stats.rewards == 1
