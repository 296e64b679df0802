"""Context, kinds of reward, position, rules and looking inside."""

import pickle
from collections import Counter

import hypothesis
import numpy as np
import pandas as pd
import pytest
from hypothesis import strategies as st
from slow import slow

from streamrep import InputError, Recommender
from streamrep.core.text import short_hash
from streamrep.recommender.recommender import state_of

KINDS = {"click": 1, "purchase": 20}


def timed(items, **settings):
    shop = Recommender(items, seed=0, reward_timeout=100, default_reward=0, **settings)
    shop.agent.advance(1)
    return shop


def test_an_item_with_fewer_clicks_and_more_purchases_wins():
    shop, rng, shown = timed(["bait", "good"], rewards=KINDS), np.random.default_rng(0), []
    chances, due = {"bait": (0.5, 0.01), "good": (0.2, 0.1)}, {}
    for turn in range(1_500):
        shop.agent.advance(1 + turn)
        (place,) = shop.recommend(None)
        shown.append(place.item)
        draw = rng.random()
        for kind, chance, delay in zip(KINDS, chances[place.item], (0, 60), strict=True):
            if draw < chance:
                due.setdefault(turn + delay, []).append((place.id, kind))
        for reward in due.pop(turn, ()):
            assert shop.observe(*reward) == ()
    assert shown[-500:].count("good") > 450


def test_showings_that_still_wait_bias_nothing():
    """Both earn 0.3. Of one, nearly all showings are still waiting, and of the other none is."""
    shop, rng, due = timed(["settled", "waiting"], rewards={"click": 1}), np.random.default_rng(0), {}
    for turn in range(4_000):
        shop.agent.advance(1 + turn / 10)
        item = "settled" if turn < 2_900 else "waiting"
        (place,) = shop.recommend(None, eligible=[item])
        if rng.random() < 0.3:
            due.setdefault(turn + int(min(rng.exponential(150), 990)), []).append(place.id)
        for decision in due.pop(turn, ()):
            shop.observe(decision, "click")
    assert [shop.explain(None, item).quality for item in shop.items] == pytest.approx([0.3, 0.3], abs=0.05)


def test_each_kind_teaches_at_once_and_once_and_a_purchase_may_have_its_own_amount():
    def quality(*rewards):
        shop = timed(["a", "b"], rewards=KINDS)
        (place,) = shop.recommend(None, eligible=["a"])
        events = [event.kind for reward in rewards for event in shop.observe(place.id, *reward)]
        return shop.explain(None, "a").quality, events

    none, click, both = quality(), quality(["click"]), quality(["purchase"], ["click"])
    assert none[0] < click[0] < quality(["click"], ["purchase", 5])[0] < both[0]
    assert quality(["click"], ["click"]) == (click[0], ["ignored_reward"])


def test_a_history_weighs_its_kinds():
    rows = [(user, "looked", "click") for user in range(30)] + [
        (user, "bought", "Purchase") for user in range(30, 50)
    ]
    shop = Recommender(rewards=KINDS, seed=0)
    shop.warm_start(table := pd.DataFrame(rows, columns=["user", "item", "kind"]))
    assert shop.preview("new")[0].item == "bought"
    with pytest.raises(InputError, match="the kind 'wish'"):
        shop.warm_start(table.assign(kind="wish"))


@slow
@pytest.mark.parametrize("examination", [(1, 0.5, 0.25), (1, 1, 1)])
def test_an_item_is_not_blamed_for_its_place(examination):
    """Three equal items, each mostly in its own place, where the last is clicked a quarter as often."""
    shop, rng = Recommender(range(3), seed=0), np.random.default_rng(0)
    for _ in range(2_000):
        for place, item in enumerate(rng.permutation(3).tolist() if rng.random() < 0.3 else range(3)):
            shop.feedback(None, item, float(rng.random() < 0.6 * examination[place]), position=place)
    assert [shop.explain(None, item).quality for item in range(3)] == pytest.approx([0.58] * 3, abs=0.13)


@pytest.mark.parametrize("items", [2, 2_000])
def test_context_is_learned_from_anonymous_visitors_who_are_not_kept(items):
    shop, hits = Recommender({item: {"size": "LS"[item % 2]} for item in range(items)}, seed=0), []
    for turn, hour in enumerate(np.random.default_rng(0).uniform(0, 24, 900).tolist()):
        (place,) = shop.recommend(None, context={"milliseconds": 3.6e6 * hour, "visit": f"id {turn}"})
        hits.append(place.item % 2 == (6 < hour < 18))
        shop.observe(place.id, float(hits[-1]))
    assert np.mean(hits[-300:]) > 0.8
    assert (shop.agent.stats.tasks, len(state_of(shop).contexts.names[short_hash("visit")])) == (0, 64)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda shop: shop.recommend("ana", where={"colour": "red"}), "'colour'.*brand"),
        (lambda shop: shop.recommend("ana", limit_per={"colour": 1}), "'colour'.*brand"),
        (lambda shop: shop.recommend("ana", limit_per={"brand": 0}), "limit_per"),
        (lambda shop: shop.recommend("ana", where={"price": {"below": 3}}), "price"),
        (lambda shop: shop.recommend("ana", context={"hour": float("nan")}), "context: 'hour'"),
        (
            lambda shop: shop.recommend("ana", context=dict.fromkeys(map(str, range(2_000)), 1)),
            "limit is 1,024",
        ),
        (lambda shop: shop.set_user("ana", {"x": [0.0] * 9_000}), "limit is 8,192"),
        (lambda shop: shop.add_items({"ok": {}, "bad": {"price": float("inf")}}), "item 'bad': 'price'"),
        (lambda shop: shop.update_item("nothing", {"price": 1}), "not on offer"),
        (lambda shop: shop.observe(0, "wish"), "one of 'click', 'purchase'"),
        (lambda shop: shop.explain("ana", "nothing"), "not on offer"),
    ],
)
def test_bad_input_is_named_and_changes_nothing(call, words):
    shop = Recommender({"a": {"brand": "x", "price": 1}, "b": {"brand": "y"}}, rewards=KINDS, seed=0)
    shop.recommend("bo")
    before = pickle.dumps(shop)
    with pytest.raises(InputError, match=words):
        call(shop)
    assert pickle.dumps(shop) == before


def test_looking_changes_nothing_and_a_preview_is_the_next_slate():
    shop = Recommender({n: {"kind": "ab"[n % 2], "stock": 5} for n in range(20)}, seed=0)
    shop.warm_start(
        pd.DataFrame(
            [(u, n) for u in range(60) for n in range(u % 2, 20, 2) if (u + n) % 7], columns=["user", "item"]
        )
    )
    before = pickle.dumps(shop)
    preview, explained = shop.preview(0, 4, context={"new": "name"}), shop.explain(0, 14)
    assert {entry.item % 2 for entry in shop.similar(3, 5)} == {1}
    assert {entry.item % 2 for entry in explained.past} == {0}
    shop.preview("stranger")
    assert pickle.dumps(shop) == before
    assert [(place.item, place.score) for place in shop.recommend(0, 4, context={"new": "name"})] == preview


def test_changing_an_items_stock_keeps_what_it_has_learned():
    shop = Recommender({n: {"stock": 5 + n, "brand": "x"} for n in range(5)}, seed=0)
    for turn in range(500):
        shop.feedback(None, turn % 5, float(turn % 5 == 2), position=0)
    shop.update_item(2, {"stock": 0})
    assert 2 not in [entry.item for entry in shop.preview(None, 5, where={"stock": {"min": 1}})]
    assert shop.preview(None, where={"brand": "x"})[0].item == 2


ITEMS = st.lists(
    st.fixed_dictionaries({"brand": st.sampled_from(["x", "y", "z", None]), "price": st.integers(1, 4)}),
    min_size=1,
    max_size=6,
)


@hypothesis.settings(max_examples=15, derandomize=True, database=None, deadline=None)
@hypothesis.given(ITEMS, st.integers(1, 4), st.integers(1, 2), st.integers(1, 4), st.integers(0, 6))
def test_slates_obey_the_rules_and_each_propensity_is_true(rows, dearest, most, k, excluded):
    rows, draws = [{"brand": "x", "price": 2}, *rows], 400
    shop = Recommender(dict(enumerate(rows)), seed=0, min_exploration=0.7)
    shop.feedback("ana", 0, 1)
    allowed = {n for n, row in enumerate(rows) if row["price"] <= dearest and n != excluded}
    weights, chances, variances = Counter(), Counter(), Counter()
    for _ in range(draws):
        slate = shop.recommend(
            "ana", k, exclude=[excluded], where={"price": {"max": dearest}}, limit_per={"brand": most}
        )
        left, brands = set(allowed), Counter()
        for number, place in enumerate(slate):
            assert place.item in left
            chances.update((number, item) for item in left)
            variances.update({(number, item): len(left) / 0.7 for item in left})
            weights[number, place.item] += 1 / place.propensity
            brands[rows[place.item]["brand"]] += 1
            left = {
                n for n in left - {place.item} if rows[n]["brand"] is None or brands[rows[n]["brand"]] < most
            }
        assert len(slate) == k or not left
    # For each place and item, 1{chosen} / propensity has mean 1 over the slates in which it could be chosen.
    for cell, count in chances.items():
        assert abs(weights[cell] - count) < 4 * variances[cell] ** 0.5
    assert sum(weights.values()) == pytest.approx(sum(chances.values()), rel=0.12)


def examination_learned(examination, seed):
    shop, rng = Recommender(range(12), seed=seed), np.random.default_rng(seed)
    chances = np.linspace(0.05, 0.6, 12)
    for _ in range(1_500):
        for place, shown in enumerate(shop.recommend(None, 4)):
            shop.observe(shown.id, float(rng.random() < examination[place] * chances[shown.item]))
    return shop._state.model.response.placements[0].examination.shares[:4]


@slow
@pytest.mark.parametrize("examination", [[1, 1, 1, 1], [1, 1 / 2, 1 / 3, 1 / 4]])
def test_examination_is_learned_from_slates_that_put_the_best_items_first(examination):
    """Items seldom change places here, so one run can be far out."""
    learned = np.median([examination_learned(examination, seed) for seed in range(4)], axis=0)
    assert learned.tolist() == pytest.approx(examination, abs=0.15)
