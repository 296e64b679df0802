"""Strategies, pages and merchandising."""

import copy
import time
from collections import Counter

import numpy as np
import pandas as pd
import pytest
from slow import slow

from streamrep import InputError, Recommender, policies
from streamrep.recommender import pages
from streamrep.recommender.state import STRATEGIES

NOW, DAY = 1.8e9, 86_400
COLOURS = ["red", "green", "blue"]


def described(count):
    return {n: {"kind": f"kind {n % 6}", "brand": COLOURS[n // 6 % 3], "price": n % 10} for n in range(count)}


def stocked(count, **settings):
    """Each user keeps to one kind. Item 0 sold most in all, and item 1 in the last hour."""
    rng, shop = np.random.default_rng(0), Recommender(described(count), seed=0, **settings)
    rows = [
        (user, user % 6 + 6 * int(n), NOW - DAY * rng.uniform(1, 90))
        for user in range(300)
        for n in rng.integers(1, 10, 6)
    ]
    rows += [(user, 0, NOW - DAY * rng.uniform(60, 90)) for user in range(300, 500)]
    rows += [(user, 1, NOW - rng.uniform(0, 3_600)) for user in range(500, 560)]
    shop.agent.advance(NOW)
    shop.warm_start(pd.DataFrame(rows, columns=["user", "item", "time"]))
    return shop


@pytest.fixture(scope="module", params=[90, 3_000], ids=["all are ranked", "candidates"])
def built(request):
    return stocked(request.param, default_reward=0, reward_timeout=600)


@pytest.fixture
def shop(built):
    return copy.copy(built)


def items(slate):
    return [place.item for place in slate]


def test_each_strategy_has_its_own_order(shop):
    def first(strategy, k=1, user=None, **rules):
        return items(shop.preview(user, k, strategy=strategy, **rules))

    shop.add_items({"older": {"kind": "kind 2"}})
    shop.add_items({"newest": {"kind": "kind 3"}, 5: {"kind": "kind 5"}})
    assert (first("bestsellers", 2), first("trending"), first("new", 2)) == ([0, 1], [1], ["newest", "older"])
    assert shop.preview(None, strategy="bestsellers")[0].score == 200
    assert sorted(first("again", 50, user=7)) == sorted(shop.export_user(7)["likes"])
    assert (first("again", 5), first("again", 5, recent_items=[4])) == ([], [4])
    alike = first("similar", 5, user=7, recent_items=["unknown", 8])
    assert alike[:2] == items(shop.similar(8, 2))
    assert sum(item % 6 == 2 for item in alike) >= 4
    assert {item % 6 for item in first("personal", 3, recent_items=[9, 15], exclude=[1])} == {3}


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_each_strategy_obeys_every_rule_and_teaches_through_its_clicks(shop, strategy):
    for item in range(0, 90, 2):
        shop.feedback("ana", item, 1)
    rules = {"strategy": strategy, "recent_items": [8], "page": "p", "exclude": [0, 2], "eligible": range(80)}
    rules |= {
        "where": {"price": {"max": 6, "not": 4}},
        "limit_per": {"brand": 2},
        "pin": {36: 1, 44: 0, 2: 2},
    }
    rules |= {"boost": [{"where": {"brand": "blue"}, "by": 3}], "skip_liked": strategy != "again"}
    shown = []
    for _ in range(2):
        expected = shop.preview("ana", 5, **rules)
        slate = shop.recommend("ana", 5, **rules)
        assert [(place.item, place.score, place.propensity) for place in slate] == [
            (*each, 1) for each in expected
        ]
        assert (len(slate), max(Counter(item // 6 % 3 for item in items(slate)).values())) == (5, 2)
        shown += items(slate)
    assert len(set(shown)) == 10
    assert all(
        item not in (0, 2)
        and item < 80
        and item % 10 in (0, 1, 2, 3, 5, 6)
        and item % 2 == (strategy != "again")
        for item in shown
    )
    assert (shown[1] == 36) == (strategy == "again")
    before = len(shop._state.ledger.find("ana").state.choices)
    assert shop.observe(slate[-1].id, 1) == ()
    assert len(shop._state.ledger.find("ana").state.choices) == before + 1


@pytest.mark.parametrize("strategy", ["personal", "trending", "again"])
def test_propensities_are_true_around_a_pin(strategy):
    shop, weights = Recommender(described(8), seed=0, min_exploration=0.6), Counter()
    for item in range(6):
        shop.feedback("ana", item, 1)
    for _ in range(1_500):
        pinned, drawn = shop.recommend(
            "ana", 2, strategy=strategy, pin={3: 0}, exclude=[0], eligible=range(6)
        )
        assert (pinned.item, pinned.propensity) == (3, 1)
        weights[drawn.item] += 1 / drawn.propensity / 1_500
    assert weights == pytest.approx(dict.fromkeys([1, 2, 4, 5], 1), abs=0.2)


def test_skip_liked_keeps_what_was_merely_shown(shop):
    clicked, ignored = shop.recommend("ana", 2)
    shop.observe(clicked.id, 1)
    among = [clicked.item, ignored.item]
    assert items(shop.preview("ana", 2, eligible=among, skip_liked=True)) == [ignored.item]
    assert shop.preview("ana", 2, eligible=among, skip_seen=True) == []


def test_a_page_runs_through_the_items_once_and_belongs_to_its_user(shop):
    among = list(range(25))
    for user in "ana", None:
        slates = [items(shop.recommend(user, 10, page=81, eligible=among)) for _ in range(2)]
        slates += [items(copy.copy(shop).recommend(user, 10, page="81", eligible=among))]
        assert sorted(item for slate in slates for item in slate) == among
    assert len(shop.recommend("ana", 25, page=82, eligible=among)) == 25
    shop.erase_user("ana")
    assert len(shop.recommend("ana", 25, page=82, eligible=among)) == 25


def test_pages_take_bounded_memory(monkeypatch):
    monkeypatch.setattr(pages, "MAX_PAGES", 20)
    monkeypatch.setattr(pages, "MAX_ITEMS", 100)
    shop = Recommender(range(200), seed=0)
    for page, k in enumerate([1] * 50 + [30] * 10):
        shop.recommend(None, k, page=page)
        assert len(shop._state.pages.held) <= 20
    assert shop._state.pages.size == 90


def test_not_leaves_out_values_and_lets_a_gap_pass():
    shop = Recommender({1: {"brand": "Elm", "tags": ["a", "b"]}, 2: {"brand": "Oak", "tags": ["a"]}, 3: {}})
    for where, passing in (
        ({"brand": {"not": ["elm"]}}, {2, 3}),
        ({"tags": {"not": "b"}}, {2, 3}),
        ({"brand": {"not": []}}, {1, 2, 3}),
    ):
        assert set(items(shop.preview(None, 3, where=where))) == passing
    shop.update_item(2, {"brand": "Elm"})
    assert items(shop.preview(None, 3, where={"brand": {"not": ["elm"]}})) == [3]


def test_a_boost_multiplies_scores_and_reaches_items_that_no_signal_proposes(shop):
    shop.add_items({f"rare {n}": {"kind": "rare"} for n in range(5)})
    plain, own = dict(shop.preview(7, 5)), {"kind": "kind 1"}
    assert {item % 6 for item in plain} == {1}
    assert dict(shop.preview(7, 5, boost=[{"where": own, "by": 1.5}])) == pytest.approx(
        {i: 1.5 * s for i, s in plain.items()}
    )
    assert not {
        item
        for item in items(shop.preview(7, 5, boost=[{"where": own, "by": 0}]))
        if item in range(1, 3_000, 6)
    }
    assert {
        item[:4] for item in items(shop.preview(7, 5, boost=[{"where": {"kind": "rare"}, "by": 1e6}]))
    } == {"rare"}


def test_a_filter_beats_a_pin_and_a_short_slate_moves_one_up(shop):
    shop.retire_items([4])
    assert items(shop.preview(None, 3, pin={3: 2, 4: 0, "unknown": 1}))[2] == 3
    assert 3 not in items(shop.preview(None, 3, pin={3: 0}, where={"price": {"not": 3}}))
    assert items(shop.preview(None, 9, pin={3: 8}, eligible=[3, 5])) == [5, 3]


@pytest.mark.parametrize("promotion", [{"pin": {89: 0}}, {"boost": [{"where": {"promoted": 1}, "by": 1e6}]}])
@slow
def test_a_promotion_does_not_pass_for_popularity(built, promotion):
    """It has a third of the others' appeal, and yet its place makes it one of the most clicked."""
    predicted = []
    for seed in range(4):  # one run's prediction has a deviation of about 0.035
        (shop := copy.copy(built)).update_item(89, {"promoted": 1})
        rng, clicks = np.random.default_rng(seed), Counter()
        for visit in range(900):
            shop.agent.advance(NOW + visit)
            slate = shop.recommend(visit % 300, 5, **promotion)
            for at, place in enumerate(slate):
                if rng.random() < (0.1 if place.item == 89 else 0.3) * 0.7**at:
                    shop.observe(place.id, 1)
                    clicks[place.item] += 1
        assert 89 in dict(clicks.most_common(3))
        for strategy in "trending", "bestsellers":
            assert 89 not in items(shop.preview(None, 30, strategy=strategy))
        assert 89 not in items(shop.preview(None, 10))
        assert any(89 in shop.export_user(user)["likes"] for user in range(100))
        explained = (shop.explain(user, 89) for user in range(300))
        predicted += [each.score - each.exploration for each in explained]
    assert np.mean(predicted) < 0.13


@pytest.mark.parametrize(
    ("rules", "words"),
    [
        ({"strategy": "popular"}, "strategy must be one of personal"),
        ({"strategy": "similar"}, "recent_items"),
        ({"placement": ""}, "placement"),
        ({"placement": 7}, "placement"),
        ({"page": 1.5}, "page"),
        ({"pin": [1]}, "pin"),
        ({"pin": {1: -1}}, r"pin\[1\]"),
        ({"pin": {1: 0, 2: 0}}, "pin has two"),
        ({"pin": {1: 3}}, "pin: a slate of 3"),
        ({"boost": {"where": {}, "by": 2}}, "boost must be a list"),
        ({"boost": [{"by": 2}]}, r"boost\[0\]"),
        ({"boost": [{"where": {}, "by": -1}]}, r"boost\[0\]: by"),
        ({"boost": [{"where": {}, "by": float("nan")}]}, r"boost\[0\]: by"),
        ({"boost": [{"where": {"colour": "red"}, "by": 2}]}, r"boost\[0\]: where: no item has"),
        ({"where": {"brand": {"not": None}}}, "where: 'brand'"),
    ],
)
def test_a_bad_rule_is_named_and_changes_nothing(rules, words):
    shop = Recommender(described(9), seed=0)
    before = shop.__getstate__()
    with pytest.raises(InputError, match=words):
        shop.recommend("ana", 3, **{"placement": "home", "page": "p"} | rules)
    assert shop.__getstate__() == before


def test_another_policy_names_the_rule_that_it_lacks():
    shop = Recommender(range(3), policy=policies.Adaptive())
    for rule in {"strategy": "new"}, {"page": 1}, {"placement": "home"}, {"skip_liked": True}:
        with pytest.raises(InputError, match=f"{next(iter(rule))} needs the default policy"):
            shop.recommend("ana", **rule)


# Placements and settings


def test_a_placement_has_its_own_defaults_wait_and_figures(shop):
    settings = shop.configure(placements={"email": {"k": 6, "reward_timeout": DAY, "skip_seen": True}})
    assert settings["placements"] == {"email": {"k": 6, "skip_seen": True, "reward_timeout": DAY}}
    email, home = shop.recommend("ana", placement="email"), shop.recommend("ana", 2, placement="home")
    assert (len(email), len(shop.preview("ana", 1, placement="email"))) == (6, 1)
    assert shop.preview("ana", placement="email", eligible=items(email)) == []
    assert len(shop.preview("ana", placement="email", eligible=items(email), skip_seen=False)) == 6
    shop.agent.advance(NOW + 3_600)
    shop = copy.copy(shop)
    assert (shop.feedback("ana", email[5].item, 1), shop.agent.stats.pending) == ((), 5)
    assert [event.kind for event in shop.observe(home[0].id, 1)] == ["late_reward"]
    assert {name: own[1:6] for name, own in shop.placements.items()} == {
        None: (0, 0, 0, None, 0),
        "email": (1, 6, 1, None, 5),
        "home": (1, 2, 1, None, 0),
    }
    shop.agent.advance(NOW + DAY)
    assert shop.agent.stats.pending == 0


@slow
def test_each_placement_learns_its_own_level_and_examination_and_an_email_harms_no_other():
    shop, rng, now, events = (
        stocked(90, default_reward=0, reward_timeout=5),
        np.random.default_rng(0),
        NOW,
        [],
    )

    def visit(placement, rate, looked):
        slate = shop.recommend(user := int(rng.integers(300)), 4, placement=placement)
        for at, place in enumerate(slate):
            if rng.random() < rate * looked**at * (place.item % 6 == user % 6):
                events.extend(shop.observe(place.id, 1))
        return np.mean([place.item % 6 == user % 6 for place in slate])

    for now in NOW + np.arange(1_500):
        events += shop.agent.advance(now)
        visit("home", 0.3, 1.0)
        visit("side", 0.3, 0.3)
    before = shop.placements["home"]
    for _ in range(2_500):
        visit("email", 0.001, 1.0)
    events += shop.agent.advance(now + 10)
    assert np.mean([visit("home", 0.3, 1.0) for _ in range(100)]) > 0.93
    figures = shop.placements
    assert figures["home"].level == pytest.approx(before.level, rel=0.1)
    assert figures["email"].level < figures["home"].level / 20
    assert figures["side"].examination[3] < 0.3 < 0.6 < figures["home"].examination[3]
    assert not {"rewards_stopped", "representation_switch"} & {event.kind for event in events}


def test_placements_are_limited_and_one_can_be_removed():
    shop = Recommender(range(3), seed=0)
    for number in range(64):
        shop.observe(shop.recommend("ana", placement=f"page {number}")[0].id, 1)
    with pytest.raises(InputError, match=r"placement: 'more'.*limit of 64"):
        shop.recommend("ana", placement="more")
    shop.configure(placements={"page 3": None, "more": {"k": 2}})
    assert len(copy.copy(shop).recommend("ana", placement="more")) == 2
    assert (len(shop._state.ledger.queues), shop.placements["more"].rewards) == (65, 0)


def test_kinds_of_reward_change_while_slates_wait():
    shop = Recommender(range(9), seed=0, rewards={"click": 1, "buy": 5})
    (place,) = shop.recommend("ana")
    shop.observe(place.id, "buy")
    assert shop.configure(rewards={"wish": 3, "buy": 20})["rewards"] == {"wish": 3, "buy": 20}
    shop = copy.copy(shop)
    assert [[event.kind for event in shop.observe(place.id, kind)] for kind in ("wish", "buy")] == [
        [],
        ["ignored_reward"],
    ]
    with pytest.raises(InputError, match="one of 'wish', 'buy'"):
        shop.observe(place.id, "click")
    assert shop.export_user("ana")["likes"] == [place.item]


def test_a_wait_puts_a_recommender_with_no_clock_on_the_systems(monkeypatch):
    shop = Recommender(range(3), seed=0)
    shop.configure(placements={"email": {"reward_timeout": 60}})
    email, plain = shop.recommend("ana", placement="email") + shop.recommend("ana")
    later = time.time() + 61
    monkeypatch.setattr(time, "time", lambda: later)
    assert (shop.observe(plain.id, 0), shop.agent.stats.pending, email.id) == ((), 0, 0)


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"colour": 1}, "colour is no setting"),
        ({"seed": 5}, "seed"),
        ({"min_exploration": 2}, "min_exploration"),
        ({"rewards": {"click": "one"}}, "rewards"),
        ({"placements": {"email": {"k": 0}}}, r"placements\['email'\]: k"),
        ({"placements": {"email": {"wait": 1}}}, "not 'wait'"),
        ({"placements": {"email": {"reward_timeout": 0}}}, "reward_timeout"),
        ({"placements": dict.fromkeys(map(str, range(65)), {})}, "limit is 64"),  # noqa: RUF024
    ],
)
def test_a_bad_setting_is_named_and_changes_nothing(settings, words):
    shop = Recommender(range(3), seed=0)
    before = shop.__getstate__()
    with pytest.raises(InputError, match=words):
        shop.configure(**{"max_tasks": 5, "placements": {"home": {}}} | settings)
    assert shop.__getstate__() == before


# Several users


def test_a_sign_in_gives_what_one_id_would_have_had(shop):
    one, events = copy.copy(shop), [("ana", 2), ("cookie", 8), ("ana", 14), ("cookie", 2), ("cookie", 20)]
    for step, (user, item) in enumerate(events):
        for each, name in (shop, user), (one, "ana"):
            each.agent.advance(NOW + DAY * 2 * step)
            each.feedback(name, item, 1)
    shop.set_user("cookie", {"device": "phone", "country": "fr"})
    shop.set_user("ana", {"country": "nz"})
    waiting, other = shop.recommend("cookie", 2, page="p", exclude=[2, 8, 14, 20])
    for _ in range(2):
        shop.merge_users("cookie", into="ana")
    own, expected = (each._state.ledger.find("ana").state.choices for each in (shop, one))
    assert own.tolist() == expected.tolist()
    for name in "successors", "companions":
        totals = [
            next(s for s in each._state.model.choice.signals if s.name == name).lists.totals
            for each in (shop, one)
        ]
        np.testing.assert_allclose(*totals, atol=1e-3)
    held = shop.export_user("ana")
    assert (held["attributes"], held["earlier_ids"]) == ({"device": "phone", "country": "nz"}, ["cookie"])
    assert ([each["id"] for each in held["pending"]], shop.export_user("cookie")["profiles"]) == (
        [waiting.id, other.id],
        [],
    )
    for rule in {"skip_seen": True}, {"page": "p"}:
        assert shop.preview("ana", eligible=[other.item], **rule) == []
    shop.observe(waiting.id, 1)
    shop.feedback("ana", other.item, 1)
    assert (shop.export_user("ana")["likes"][-2:], shop.agent.stats.pending) == (
        [waiting.item, other.item],
        0,
    )
    shop.feedback("cookie", 5, 1)
    shop.erase_user("ana")
    assert b"cookie" not in shop.__getstate__()
    assert shop.preview(None, strategy="bestsellers", eligible=[2])[0].score == pytest.approx(0, abs=1e-6)


def test_the_audience_is_those_who_like_the_items_kind(shop):
    before = shop.__getstate__()
    found = shop.audience(20, k=30)
    assert sum(int(user) % 6 == 2 for user, _ in found) >= 28
    assert [score for _, score in found] == sorted((score for _, score in found), reverse=True)
    assert (len(shop.audience(20, 10_000)), shop.__getstate__()) == (560, before)
    with pytest.raises(InputError, match="item 'unknown'"):
        shop.audience("unknown")
