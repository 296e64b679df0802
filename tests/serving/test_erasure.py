"""After an erasure and a checkpoint, no byte of the folder tells of the user."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from serving.folders import ITEMS, crashed, either_shop, holders, lines_of, shop_of, store_plainly, visit

from streamrep import Agent, InputError, Recommender
from streamrep.serving.journal import checkpoints
from streamrep.serving.journal.journal import Journal, folder_of
from streamrep.serving.journal.outbox import Letter
from streamrep.serving.json_requests import answer, parse

ANA = "ana@example.org"


@pytest.fixture(autouse=True)
def plainly(monkeypatch):
    store_plainly(monkeypatch)


def busy(journal):
    """Ana comes among others, on both sides of checkpoints. Returns her decisions."""
    ids = []
    journal.observe(
        journal.recommend("first")[0].id, 1
    )  # The shared model keeps the first reward as its unit.
    for turn in range(4):
        slate = journal.recommend(ANA, 3, key=f"{ANA}/{turn}")
        journal.observe(slate[0].id, 0.123456789)
        journal.feedback(ANA, ITEMS[turn], 1)
        ids += [place.id for place in slate]
        if turn == 1:
            journal.end_task(ANA)
        with journal.batch():
            for user in range(25):
                visit(journal, f"user-{user + 10 * turn}")
        if turn < 3:
            journal.checkpoint()
    return ids


@either_shop
@pytest.mark.parametrize("then", ["checkpoint", "child", "close", "crash", "wait"])
def test_no_byte_is_left(folder, kind, then, monkeypatch):
    now = [1e9]
    journal = Journal(folder, shop_of(kind, max_tasks=5), clock=lambda: now[0])
    ids = busy(journal)
    assert {"users.db", "decisions.jsonl", "checkpoint"} <= set(holders(folder, ANA))
    others = journal.export_user("user-12", log=True)
    journal.erase_user(ANA, key=f"erase {ANA}")
    if then == "child":
        monkeypatch.setattr(checkpoints, "_SMALL", 0)
    if then == "crash":
        Journal(folder := crashed(folder)).close()
    elif then == "wait":
        now[0] += 31
        journal.stats()
        with journal._checkpoints.turn:
            pass
    else:
        journal.close() if then == "close" else journal.checkpoint()
    assert holders(folder, ANA) == []
    journal.close()
    assert holders(folder, "0.123456789") == []
    assert not [line for line in lines_of(folder) if line.get("id") in ids]
    with Journal(folder, clock=lambda: now[0]) as again:
        assert again.export_user("user-12", log=True) == others
        assert again.export_user(ANA) == again.export_user("nobody") | {"user": ANA}
        assert [event.kind for event in again.observe(ids[-1], 1)] == ["ignored_reward"]
        with pytest.raises(InputError, match="since been erased"):
            again.recommend(ANA, 3, key=f"{ANA}/3")
        assert len(again.recommend(ANA, 12, skip_seen=True)) == 12


def test_no_page_of_a_churning_table_keeps_a_record(folder):
    rng, names = np.random.default_rng(0), [f"<person {number}>" for number in range(400)]
    with Journal(folder, Agent(3, 0, max_tasks=9, max_pending=9), keep_log=False) as journal:
        for _ in range(5):
            journal.choose_many(np.eye(3), rng.permutation(names)[:250].tolist())
            journal.checkpoint()
        with journal.batch():
            for name in names[::2]:
                journal.erase_user(name)
    data = b"".join(path.read_bytes() for path in folder.iterdir())
    assert not any(name.encode() in data for name in names[::2])
    assert sum(name.encode() in data for name in names[1::2]) > 190


def test_an_id_is_erased_in_both_spellings_and_no_other(folder):
    with Journal(folder, shop_of("default")) as journal:
        for user in (987654321, "0987654321x"):
            visit(journal, user)
        journal.erase_user("987654321")
    assert {line.get("user", line.get("task")) for line in lines_of(folder)} == {
        None,
        "0987654321x",
    }


@either_shop
def test_an_export_is_json_with_the_users_own_lines_and_changes_nothing(folder, kind):
    with Journal(folder, shop_of(kind, max_tasks=5)) as journal:
        ids = busy(journal)
        before = journal.recommender.__getstate__()
        with journal.batch():
            reply = answer(journal, parse({"type": "export_user", "user": ANA, "log": True}))
        data = json.loads(json.dumps(reply, allow_nan=False))["data"]
        assert {line["id"] for line in data["log"] if line["type"] == "reward"} >= set(ids[::3])
        assert "user-" not in json.dumps(data)
        assert ITEMS[3] in json.dumps({name: data[name] for name in data if name != "log"})
        assert len(journal.recommender.__getstate__()) <= len(before) + 20


@either_shop
def test_a_saved_file_has_nothing_of_an_erased_user(kind):
    shop = shop_of(kind)
    for _ in range(30):
        visit(shop, ANA)
    shop.end_user(ANA)
    visit(shop, ANA)
    shop.erase_user(ANA)
    assert ANA.encode() not in shop.__getstate__()
    assert (shop.agent.stats.tasks, shop.agent.stats.pending) == (0, 0)


def test_no_value_that_only_they_gave_is_left(folder):
    shop = Recommender(ITEMS, seed=0, rewards={"click": 1, "buy": 5})
    with Journal(folder, shop) as journal:
        journal.set_user("bo", {"country": "nz", "age": 30})
        journal.set_user(
            ANA, {"phone": "+44 7700 900123", "card": 4242424242421, "age": 47.125, "alias:anita": 1}
        )
        context = {"search": {"text": "rarest disease"}, "tags": ["night-owl"], "where": [51.50123, -0.14189]}
        for _ in range(40):
            slate = journal.recommend(ANA, 2, context=context)
        journal.observe(slate[0].id, "buy", 123.4567)
        journal.erase_user(ANA)
    words = (
        "900123",
        "anita",
        "rarest",
        "disease",
        "night-owl",
        "4242424242421",
        "51.501",
        "123.4567",
        "38.5625",
    )
    assert [word for word in words if holders(folder, word)] == []


def test_a_key_that_names_them_is_erased_when_its_line_no_longer_leads_to_them(folder):
    now = [1e9]
    with Journal(folder, shop_of("default"), retention_days=1, clock=lambda: now[0]) as journal:
        first, second = journal.recommend(ANA, 2)
        for _ in range(3):
            now[0] += 86_400
            journal.checkpoint()
            journal.stats()
        journal.observe(first.id, 1, key=f"{ANA} clicked")
        journal.erase_user(ANA)
        journal.observe(second.id, 1, key=f"{ANA} clicked late")
    assert holders(folder, ANA) == []


def test_an_older_releases_keys_and_contexts_are_erased(tmp_path):
    folder = shutil.copytree(Path(__file__).with_name("stored") / "2" / "catalogue", tmp_path / "old")
    assert (holders(folder, '"key":"retry"'), "checkpoint" in holders(folder, "phone")) == (
        ["decisions.jsonl"],
        True,
    )
    with Journal(folder) as journal:
        journal.erase_user("ana")
        journal.erase_user("retr")
    assert holders(folder, "retry") == holders(folder, "phone") == []
    assert any(line.get("user") == "bo" for line in lines_of(folder))


def test_replies_that_wait_for_a_queue_are_erased(folder):
    with Journal(folder, shop_of("default")) as journal:
        letters = [Letter("replies", user, json.dumps({"user": user})) for user in (ANA, "bo")]
        dead = Letter("dead_letters", None, json.dumps({"body": json.dumps({"usr": ANA})}))
        folder_of(journal).checkpoints.outbox.put([*letters, dead], {})
    with Journal(folder) as journal:
        journal.erase_user(ANA)
    assert (holders(folder, ANA), holders(folder, '"bo"')) == ([], ["outbox"])


def test_replies_on_their_way_are_erased_only_if_they_cannot_be_published(folder):
    with Journal(folder, shop_of("default")) as journal:
        outbox = folder_of(journal).checkpoints.outbox
        journal.erase_user(ANA)
        outbox.put([letter := Letter("replies", ANA, json.dumps({"user": ANA}))], {})
        journal.checkpoint()
        assert outbox.letters == [letter]
        outbox.note_failure()
        assert holders(folder, ANA) == []


def test_an_erasure_that_a_crash_cut_short_is_finished_at_the_first_call(tmp_path):
    with Journal(tmp_path / "shop", shop_of("default"), clock=lambda: 1.8e9) as journal:
        busy(journal)
        journal.erase_user(ANA)
        copy = crashed(tmp_path / "shop")
    assert holders(copy, ANA)
    with Journal(copy, clock=lambda: 1.7e9) as journal:
        journal.recommend("bo")
        with folder_of(journal).checkpoints.turn:
            assert not holders(copy, ANA)
