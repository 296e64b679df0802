import copy
import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from streamrep import Agent, InputError, Recommender, StateError, policies
from streamrep.core.types import densify
from streamrep.recommender import policy_state as feature_state

ITEMS = ["a", "b", "c", 7]
FEATURES = np.array([[1.0, 0, 0], [0, 2, 0], [0, 0, 0], [3, 0, 4]])


def chosen(*items, **settings):
    """A recommender whose policy chooses among rows of features."""
    return Recommender(*items, policy=policies.Adaptive(), **settings)


either = pytest.mark.parametrize("make", [Recommender, chosen])


def offered(shop, user="ana", **options):
    return {place.item for place in shop.recommend(user, 100, **options)}


def actions(shop):
    """The features that the agent is given for each item."""
    found = {}
    for place in shop.recommend("probe", 100):
        action = shop.agent._ledger.pending[place.id][1]
        found[place.item] = densify(action, shop.agent.dim).tolist()
    return found


def play(shop):
    trace = []
    for step in range(30):
        slate = shop.recommend(step % 5, 2, skip_seen=step % 2)
        trace += [slate, *(shop.feedback(step % 5, place.item, place.item == "b") for place in slate)]
    return trace


@pytest.mark.parametrize("first", [np.array, sparse.csr_array, pd.DataFrame])
@pytest.mark.parametrize("later", [np.array, sparse.coo_array])
def test_items_keep_their_features_as_others_come_and_go(first, later):
    given = FEATURES.copy()
    shop = chosen(ITEMS, first(given))
    given[:] = 9
    shop.retire_items(["b", "never there"])
    shop.add_items(["d", "a"], later([[0, 5, 6], [0, 0, 8]]))
    assert actions(shop) == {"a": [0, 0, 8], "c": [0, 0, 0], 7: [3, 0, 4], "d": [0, 5, 6]}
    shop.retire_items(shop.items)
    assert shop.recommend("ana") == []
    shop.add_items({"e": [1, 2, 3]})
    assert actions(shop) == {"e": [1, 2, 3]}


@either
def test_a_request_limits_the_items(make):
    shop = make(ITEMS, seed=0)
    assert offered(shop, eligible=["a", "a", "7", "gone"]) == {"a", 7}
    assert offered(shop, "bo", eligible=iter("abc"), exclude={"b"}) == {"a", "c"}
    assert offered(shop, "cy", eligible=[]) == set()
    shop.feedback("ana", "b", 4.5)
    assert offered(shop, skip_seen=True) == {"c"}
    assert offered(shop, skip_seen=True) == set()
    shop.end_user("ana")
    assert offered(shop, skip_seen=True) == set(ITEMS)


@either
def test_ids_are_compared_as_text(make):
    shop = make(ITEMS)
    for user in (7, "7", np.int64(7), "007", "NA", 9007199254740992, 9007199254740993):
        shop.recommend(user)
    assert shop.agent.stats.tasks == 5


@either
def test_feedback_goes_to_the_showing_once_even_if_the_item_has_been_retired(make):
    shop = make(ITEMS)
    (place,) = shop.recommend(1, eligible=[7])
    shop.retire_items([7])
    assert shop.feedback("1", "7", True) == ()
    assert [event.kind for event in shop.feedback(1, 7, 1) + shop.observe(place.id, 1)] == [
        "ignored_reward"
    ] * 2
    assert (shop.agent.stats.rewards, shop.agent.stats.pending) == (1, 0)


def test_what_users_saw_is_capped_and_goes_with_the_user(monkeypatch):
    monkeypatch.setattr(feature_state, "_MAX_SEEN", 2)
    shop = chosen(ITEMS, max_tasks=3)
    for user in range(20):
        for item in ITEMS:
            shop.feedback(user, item, 1)
    assert list(shop._state.ledger.tasks) == ["17", "18", "19"]
    assert offered(shop, 19, skip_seen=True) == {"a", "b"}


def test_a_column_goes_back_to_its_item_else_unused_ones_go_first_then_the_longest_retired():
    shop = chosen(ITEMS, dim=5)
    waiting = {place.item: place.id for place in shop.recommend("ana", 4)}
    shop.retire_items(["c"])
    shop.retire_items(["a", "b"])
    shop.add_items(["x", "y", "a"])
    assert {item: row.index(1) for item, row in actions(shop).items()} == {7: 3, "x": 4, "y": 2, "a": 0}
    assert "expired" in shop.observe(waiting["c"], 1)[0].reason
    assert shop.observe(waiting["a"], 1) + shop.observe(waiting["b"], 1) == ()


@either
def test_a_new_item_does_not_inherit_the_reputation_of_its_column(make):
    shop, rng = make(["flop", "fair", "poor"], dim=3, seed=0), np.random.default_rng(0)
    worth = {"flop": 1, "poor": 2.5, "fair": 3, "hit": 5}
    for user in range(300):
        for item in shop.items:
            shop.feedback(user, item, worth[item] + 0.5 * rng.normal())
    shop.retire_items(["flop"])
    shop.add_items(["hit"])
    shown = []
    for user in range(300, 500):
        (place,) = shop.recommend(user)
        shop.observe(place.id, worth[place.item] + 0.5 * rng.normal())
        shown.append(place.item)
    assert shown[100:].count("hit") > 80


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda shop: shop.recommend(1.5), "user must be a string or an integer"),
        (lambda shop: shop.recommend("x" * 2000), "user has 2,000 characters"),
        (lambda shop: shop.recommend("ana", 0), "k must be"),
        (lambda shop: shop.recommend("ana", eligible="ab"), "eligible must be a collection"),
        (lambda shop: shop.recommend("ana", exclude=[1.5]), "each of exclude"),
        (lambda shop: shop.feedback("ana", "z", 1), "item 'z' is not on offer"),
        (lambda shop: shop.feedback("ana", "a", float("nan")), "reward"),
        (lambda _: chosen(ITEMS, dim=5).add_items(["x", "y"]), "room for 5 bare ids at once, not 6"),
        (lambda shop: shop.add_items([8, "8"]), "same id twice"),
        (lambda _: chosen(ITEMS).add_items({"x": [1, 0]}), "bare ids, so new ones take no features"),
        (lambda _: chosen(ITEMS, FEATURES).add_items(["x"]), "need features"),
        (lambda _: chosen(ITEMS).recommend(None), "needs? the default policy"),
        (lambda _: Recommender(ITEMS, FEATURES[:3]), "3 rows for 4 items"),
        (lambda _: Recommender(ITEMS, FEATURES * np.nan), "features must be finite"),
        (lambda _: Recommender({"a": [1, 2], "b": [1]}), "rectangular"),
        (lambda _: Recommender({"a": 1}), "a row of numbers"),
        (lambda _: Recommender(pd.DataFrame(FEATURES)), "items must be ids"),
        (lambda _: Recommender(ITEMS, agent=Agent(4), seed=1), "seed: the given agent"),
    ],
)
@either
def test_bad_input_is_named_and_changes_nothing(make, call, message):
    shop = make(ITEMS, dim=5, seed=0)
    with pytest.raises(InputError, match=message):
        call(shop)
    assert play(shop) == play(make(ITEMS, dim=5, seed=0))


@pytest.mark.parametrize("features", [None, FEATURES, sparse.csr_array(FEATURES)])
@either
def test_a_saved_or_copied_recommender_goes_on_alike(make, features, tmp_path):
    shop = make(ITEMS, features, seed=0, min_exploration=0.2)
    shop.recommend(1, 2)
    shop.save(tmp_path / "shop")
    twins = Recommender.load(tmp_path / "shop"), copy.copy(shop), pickle.loads(pickle.dumps(shop))
    assert [play(twin) for twin in twins] == [play(shop)] * 3


def test_loading_can_set_the_live_settings(tmp_path):
    shop = Recommender(ITEMS, policy=policies.LinUCB(), dim=4)
    shop.feedback("ana", "a", 9)
    shop.save(tmp_path / "shop")
    live = Recommender.load(tmp_path / "shop", min_exploration=1, task_timeout=60)
    assert live.recommend("bo")[0].propensity == 0.25
    assert live.agent.stats.tasks == 2
    shop.agent.save(tmp_path / "agent")
    with pytest.raises(StateError, match="another kind"):
        Recommender.load(tmp_path / "agent")


ROWS = [("007", "a", 4.5), ("7", "7", 1.0), ("007", "b", 2.0)]


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("user,item,rating\n007,a,4.5\n7,7,1\n007,b,2\n", {}),
        ("\ufeffTime;Item;Rating;User ID\r\n3;b;2;007\r\n\r\n1;a;4,5;007\r\n2;7;1;7\r\n", {}),
        ("who,what,stars\n007,a,4.5\n7,7,1\n007,b,2\n", {"user": "who", "item": "what", "reward": "stars"}),
        ("user,item,rating\n007,a,4.5\n7,7,1\nbo,z,5\n007,b,2\n", {"skip_unknown": True}),
    ],
)
def test_a_warm_start_is_the_tables_feedback_in_time_order(tmp_path, text, options):
    (tmp_path / "log.csv").write_bytes(text.encode())
    warm, by_hand = chosen(ITEMS, FEATURES, seed=0), chosen(ITEMS, FEATURES, seed=0)
    assert warm.warm_start(tmp_path / "log.csv", **options) == 3
    for row in ROWS:
        by_hand.feedback(*row)
    assert warm.agent.choose(task="007").action.tolist() == by_hand.agent.choose(task="007").action.tolist()
    assert offered(warm, "007", skip_seen=True) == {"c", 7}


@either
def test_a_table_gives_an_empty_recommender_its_items_and_a_bad_one_teaches_nothing(make):
    frame, shop = pd.DataFrame(ROWS, columns=["user", "item", "rating"]), make()
    with pytest.raises(InputError, match="row 3, column 'rating'"):
        shop.warm_start(frame.assign(rating=["1", "2", "good"]))
    assert shop.warm_start(frame) == 3
    assert shop.items == ["7", "a", "b"]
    with pytest.raises(InputError, match="not on offer, such as 'z'"):
        shop.warm_start(frame.assign(item=["a", "b", "z"]))
    assert shop.agent.stats.rewards == 3


def test_a_recommender_without_items_or_dim_is_sized_by_its_first_items():
    shop = chosen(max_tasks=2)
    agent = shop.agent
    assert shop.warm_start(pd.DataFrame({"user": range(300), "item": range(300), "rating": 1})) == 300
    assert (agent.dim, agent.stats.rewards, agent.stats.tasks) == (600, 300, 2)
    shop = chosen()
    with pytest.raises(InputError, match="finite"):
        shop.add_items({"a": [np.nan]})
    shop.add_items(ITEMS, FEATURES)
    shop.add_items({"d": [0, 5, 6]})
    assert actions(shop) == dict(zip(ITEMS, FEATURES.tolist(), strict=True)) | {"d": [0, 5, 6]}
