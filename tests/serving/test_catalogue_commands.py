"""Context, kinds of reward, rules and explanations go through the journal as they go through Python."""

import io
import json
import shutil

import pytest

from streamrep import Recommender
from streamrep.adapters.shop import REWARDS, SampleShop
from streamrep.serving.journal.journal import Journal
from streamrep.serving.json_stream import serve

START = 2e9


def shop_of(world):
    shop = Recommender(world.items, text=["title"], rewards=REWARDS, reward_timeout=20, seed=0)
    shop.agent.advance(START)
    return shop


def trade(shop, world, turns, tick):
    """Every call of a shop's day. Returns the slates."""
    slates = []
    for turn in turns:
        tick(START + turn)
        visit = world.visit()
        if visit.user and turn % 3 == 0:
            shop.set_user(visit.user, world.users[visit.user])
        rules = {"where": {"stock": {"min": 1}}, "limit_per": {"brand": 1}} if turn % 2 else {}
        slates.append(shop.recommend(visit.user, 3, context=visit.context, **rules))
        shop.observe(slates[-1][0].id, "click")
        if turn % 4 == 0:
            shop.observe(slates[-1][1].id, "purchase", 7.5)
            shop.update_item(slates[-1][1].item, {"stock": 0, "tags": None})
            shop.feedback(visit.user, "p007", "purchase", context=visit.context)
        if turn % 25 == 0:
            shop.add_items({f"new {turn}": {"title": "Fresh tea", "stock": 3}}, expires=START + turn + 30)
    return slates


def test_a_crashed_journal_goes_on_as_the_plain_recommender_does(tmp_path):
    plain, now = shop_of(world := SampleShop()), [START]
    wanted = trade(plain, world, range(120), plain.agent.advance)
    world = SampleShop()
    with Journal(tmp_path / "state", shop_of(world), clock=lambda: now[-1]) as journal:
        slates = trade(journal, world, range(70), now.append)
        shutil.copytree(tmp_path / "state", tmp_path / "crashed")
    with Journal(tmp_path / "crashed", clock=lambda: now[-1]) as journal:
        assert slates + trade(journal, world, range(70, 120), now.append) == wanted
        assert journal.recommender.items == plain.items
        assert journal.explain("u001", "p007") == plain.explain("u001", "p007")


def test_the_json_stream_has_them_all(tmp_path):
    requests = [
        {"type": "add_items", "items": {"tea": {"price": 4, "brand": "Elm"}, "gin": {"price": 30}}},
        {"type": "set_user", "user": "ana", "attributes": {"country": "DE"}},
        {"type": "recommend", "user": None, "k": 2, "context": {"hour": 9}, "where": {"price": {"max": 10}}},
        {"type": "reward", "id": 0, "reward": "click"},
        {"type": "reward", "id": 0, "reward": "click"},
        {"type": "reward", "id": 0, "reward": "wish"},
        {"type": "update_item", "item": "gin", "attributes": {"price": 9}},
        {"type": "preview", "user": "ana", "k": 2, "where": {"price": {"max": 10}}},
        {"type": "explain", "user": "ana", "item": "tea"},
        {"type": "recommend", "user": "ana", "where": {"colour": "red"}},
    ]
    with Journal(tmp_path / "state", Recommender(rewards=REWARDS, seed=0)) as journal:
        serve(journal, io.BytesIO("\n".join(map(json.dumps, requests)).encode()), out := io.BytesIO())
    _, _, slate, first, second, unknown, _, preview, explained, bad = map(
        json.loads, out.getvalue().splitlines()
    )
    assert [place["item"] for place in slate["decisions"]] == ["tea"]
    assert (first["events"], second["events"][0]["kind"]) == ([], "ignored_reward")
    assert "'click', 'purchase'" in unknown["message"]
    scores = {entry["item"]: entry["score"] for entry in preview["items"]}
    assert (scores.keys(), scores["tea"]) == ({"tea", "gin"}, pytest.approx(explained["score"], abs=1e-4))
    assert all(word in bad["message"] for word in ("colour", "brand", "price"))
