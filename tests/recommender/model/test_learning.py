"""What the default model learns from histories and from live rewards."""

import logging

import numpy as np
import pandas as pd
import pytest
from slow import slow

from streamrep import Recommender
from streamrep.recommender.model.choices import CHOICE, ChoiceLog

GROUPS, ITEMS = 4, 80


def likes(users=300, each=8):
    """Each user likes items of their own group, which is the remainder of the id."""
    rng = np.random.default_rng(0)
    picks = [(u, u % GROUPS + GROUPS * n) for u in range(users) for n in rng.choice(20, each, replace=False)]
    return pd.DataFrame(picks, columns=["user", "item"])


def own_share(shop, users, k=5):
    slates = ((user, shop.preview(user, k, skip_seen=True)) for user in users)
    return np.mean([entry.item % GROUPS == user % GROUPS for user, slate in slates for entry in slate])


def run(shop, reward, turns, user=lambda turn: turn // 5, **rules):
    """Show one item a turn. Returns the items, and the kinds of the events."""
    shown, events = [], []
    for turn in turns:
        (place,) = shop.recommend(user(turn), **rules)
        events += shop.observe(place.id, reward(turn, place.item))
        shown.append(place.item)
    return shown, [event.kind for event in events]


def clicks(rates, seed=0):
    rng = np.random.default_rng(seed)
    return lambda turn, item: float(rng.random() < rates[item])


@pytest.mark.parametrize("extra", [{}, {"reward": 1}])
def test_a_history_of_likes_gives_personal_lists_and_a_newcomer_needs_one_like(extra):
    shop = Recommender(range(ITEMS), seed=0)
    shop.warm_start(likes().assign(**extra))
    assert own_share(shop, range(40)) > 0.95
    shop.feedback(1_002, 6, 1)
    assert own_share(shop, [1_002]) == 1


def test_a_long_history_does_not_deafen_a_user():
    shop = Recommender(range(ITEMS), seed=0)
    shop.warm_start(
        pd.concat([likes(), pd.DataFrame({"user": 1_000, "item": list(range(0, ITEMS, GROUPS)) * 9})])
    )
    shown, _ = run(shop, lambda turn, item: float(item % GROUPS == 1), range(80), lambda turn: 1_000)
    assert np.mean(np.array(shown[-20:]) % GROUPS == 1) > 0.8


def test_silence_does_not_undo_a_history_before_any_reward_has_come():
    shop = Recommender(range(ITEMS), seed=0, reward_timeout=5, default_reward=0)
    shop.warm_start(likes())
    shop.agent.advance(start := 2e9)
    for turn in range(600):
        shop.agent.advance(start + turn)
        shop.recommend(100 + turn % 200, 5)
    assert own_share(shop, range(40)) > 0.95


def test_an_item_with_no_history_goes_to_those_who_like_its_attributes():
    shop = Recommender({item: {"group": f"g{item % GROUPS}"} for item in range(ITEMS + GROUPS)}, seed=0)
    shop.warm_start(likes())
    cold = range(ITEMS, ITEMS + GROUPS)
    assert [shop.preview(user, eligible=cold)[0].item % GROUPS for user in range(8)] == [0, 1, 2, 3] * 2


def test_a_users_attributes_give_their_first_slate_and_their_likes_then_take_over():
    shop = Recommender(range(ITEMS), seed=0)
    for user in range(300):
        shop.set_user(user, {"country": f"c{user % GROUPS}"})
    shop.warm_start(likes())
    shop.set_user(1_001, {"country": "c1"})
    shop.set_user(1_002, {"country": "c1"})
    for item in 2, 6, 10, 14, 18:
        shop.feedback(1_002, item, 1)
    assert own_share(shop, [1_001, 1_002]) >= 0.9


@pytest.mark.parametrize("described", [False, True], ids=["a bare id", "the twin of a dull item"])
def test_a_new_item_gets_its_chance_and_wins(described):
    rates = [*np.linspace(0.02, 0.3, 20), 0.7]
    shop = Recommender({item: {"kind": f"k{item % 20}"} if described else {} for item in range(20)}, seed=0)
    run(shop, clicks(rates), range(1_000))
    shop.add_items({20: {"kind": "k0"} if described else {}})
    assert run(shop, clicks(rates), range(1_000, 1_800))[0][-200:].count(20) > 150


def test_an_item_expires_on_the_agents_clock():
    shop = Recommender(["old"], seed=0)
    shop.agent.advance(10)
    shop.add_items(["news"], expires=20)
    (place,) = shop.recommend("ana", eligible=["news"])
    shop.agent.advance(20)
    assert (shop.items, shop.observe(place.id, 1), shop.agent.stats.rewards) == (["old"], (), 1)


def test_an_item_that_was_best_for_long_is_dropped_soon_after_it_fails():
    shop, rng = Recommender(range(3), seed=0), np.random.default_rng(0)
    run(shop, lambda turn, item: (1.0, 0.6, 0.2)[item] + 0.1 * rng.normal(), range(3_000))
    shown, _ = run(shop, lambda turn, item: (0.0, 0.6, 0.2)[item] + 0.1 * rng.normal(), range(3_000, 3_100))
    assert shown[50:].count(1) >= 45


def test_a_change_in_everyones_tastes_is_noticed_and_a_steady_world_is_not():
    shop, rng = Recommender(range(30), seed=0), np.random.default_rng(0)
    worlds = rng.normal(size=(100, 2)) @ rng.normal(size=(2, 2, 30)) / 1.4

    def reward(turn, item):
        return worlds[int(turn >= 3_000), turn % 100, item] + 0.3 * rng.normal()

    assert "representation_switch" not in run(shop, reward, range(3_000), lambda turn: turn % 100)[1]
    assert (
        run(shop, reward, range(3_000, 3_100), lambda turn: turn % 100)[1].count("representation_switch") == 1
    )


@pytest.mark.parametrize("burst", [1, 400])
def test_late_clicks_among_silent_showings_seldom_raise_an_alarm(burst):
    shop, rng, due = (
        Recommender(range(60), seed=0, reward_timeout=200, default_reward=0),
        np.random.default_rng(0),
        {},
    )
    chances = 0.25 * rng.random(60) ** 2 * rng.choice([0.3, 1.7], (100, 60))
    for turn in range(1_600):
        for decision in due.pop(turn, ()):
            shop.observe(decision, 1)
        shop.agent.advance(1 + turn // burst * burst)
        for place in shop.recommend(turn % 100, 5):
            if rng.random() < chances[turn % 100, place.item]:
                due.setdefault(turn + 1 + int(rng.integers(199 if burst == 1 else 1)), []).append(place.id)
    assert shop.agent.stats.representation_switches == 0
    assert shop.agent.stats.task_switches <= 1  # with clicks, one false alarm in 5,000 rewards is allowed


def test_a_change_in_one_users_taste_is_noticed():
    shop, rng = Recommender(range(4), seed=0), np.random.default_rng(0)

    def reward(turn, item):
        return float(item % 2 == (turn % 20 + (turn >= 3_000)) % 2) + 0.2 * rng.normal()

    run(shop, reward, range(3_000), lambda turn: turn % 20)
    shown, events = run(shop, reward, range(3_000, 3_800, 20), lambda turn: 0)
    assert ("task_switch" in events, "representation_switch" in events) == (True, False)
    assert np.mean(np.array(shown[-20:]) % 2) >= 0.75


@pytest.mark.parametrize(("scale", "shift", "spike"), [(1e6, 0, 0), (1e-6, 0, 0), (1, 1e3, 0), (1, 0, 1e12)])
def test_the_units_of_rewards_and_one_huge_reward_do_not_matter(scale, shift, spike):
    means, rng = np.linspace(0, 1, 10), np.random.default_rng(0)

    def reward(turn, item):
        return spike if spike and turn == 300 else shift + scale * (means[item] + 0.3 * rng.normal())

    shown, events = run(Recommender(range(10), seed=0), reward, range(1_000))
    assert means[shown[500:]].mean() > 0.93
    assert not spike or "outlier_reward" in events


def earned_without_structure(seed):
    shop, rng = Recommender(range(30), seed=seed), np.random.default_rng(seed)
    worth = rng.normal(size=(100, 30))

    def reward(turn, item):
        return worth[turn // 20, item] + 0.3 * rng.normal()

    shown, _ = run(shop, reward, range(2_000), lambda turn: turn // 20)
    return worth[np.arange(1_000, 2_000) // 20, shown[1_000:]].mean()


@slow
def test_a_user_does_not_settle_for_the_first_item_that_is_not_bad():
    """One run has a standard deviation of 0.08."""
    assert np.mean([earned_without_structure(seed) for seed in range(5)]) > 0.75


def test_equal_items_are_shown_equally():
    shop = Recommender(range(3), seed=0)
    assert np.bincount([shop.recommend(user)[0].item for user in range(3_000)]) == pytest.approx(
        1_000, abs=90
    )


def test_no_robot_decides_the_noise_and_a_doubled_table_counts_once(caplog):
    rng = np.random.default_rng(0)
    liking = rng.normal(size=(200, 2)) @ rng.normal(size=(2, 20))
    table = pd.DataFrame({"user": np.repeat(range(200), 10), "item": rng.integers(20, size=2_000)})
    table = table.assign(rating=liking[table.user, table.item] + rng.normal(0, 0.5, 2_000), time=range(2_000))
    robot = pd.DataFrame(
        {"user": 200, "item": rng.integers(20, size=3_000), "rating": 3.0, "time": range(3_000)}
    )
    shop = Recommender(range(20), seed=0)
    with caplog.at_level(logging.WARNING):
        learned = shop.warm_start(pd.concat([table, table, robot]))
    assert (learned, learned.dropped, "2,000 rows were dropped" in caplog.text) == (5_000, 2_000, True)
    assert shop.agent.stats.noise == pytest.approx(0.6, abs=0.12)  # 0.5, and what ten ratings leave unknown


def test_ids_come_back_in_their_type_and_whole_floats_match_integers():
    shop = Recommender.from_table(pd.DataFrame({"item": range(ITEMS), "price": 1.5}), seed=0)
    shop.warm_start(likes().astype(float))
    assert {type(item) for item in shop.items} == {int}
    assert own_share(shop, range(20)) > 0.95


def test_a_frames_columns_are_matched_by_name():
    shop = Recommender.from_table(pd.DataFrame({"item": ["a"], "price": [1], "stock": [50]}))
    shop.add_items(pd.DataFrame({"stock": [2], "item": ["b"], "price": [70]}))
    assert [entry.item for entry in shop.preview(None, 2, where={"price": {"min": 60}})] == ["b"]


def test_a_purchase_after_its_showing_expired_is_learned_and_a_click_after_eviction_counts_once():
    shop = Recommender(range(ITEMS), seed=0, reward_timeout=5, default_reward=0, max_pending=2)
    shop.warm_start(likes())
    shop.agent.advance(2e9)
    shop.recommend(1_002, eligible=[6])
    shop.agent.advance(2e9 + 10)
    assert (shop.feedback(1_002, 6, 1), own_share(shop, [1_002])) == ((), 1)
    first, *_ = shop.recommend(7, 3)
    kinds = [shop.observe(first.id, 1)[-1].kind for _ in range(2)]
    assert kinds == ["late_reward", "ignored_reward"]


def test_a_saved_shop_goes_on_identically_with_waiting_showings_and_a_fit_in_progress(busy_shop, tmp_path):
    shop, _ = busy_shop(min_exploration=0.1)
    affinity = shop._state.model.choice.affinity
    affinity.fitted = 0
    shop.recommend("u001")
    assert affinity.fit is not None
    shop.save(tmp_path / "shop")
    traces = []
    for each in shop, Recommender.load(tmp_path / "shop"):
        traces.append([])
        for turn in range(120):
            each.agent.advance(300.0 + turn)
            slate = each.recommend(f"u00{turn % 9}", 3, context={"hour": turn % 24})
            traces[-1] += [(place, place.score) for place in slate] + [
                each.observe(slate[turn % 3].id, "click")
            ]
    assert traces[0] == traces[1]


@pytest.mark.parametrize(
    ("items", "given", "kept"), [(10, 0, 500_000), (1_500, 0, 750_000), (10, 900_000, 900_000)]
)
def test_the_log_of_choices_keeps_a_window_that_suits_the_catalogue_and_the_history(items, given, kept):
    log = ChoiceLog(given=given)
    log.add(np.zeros(1_200_000, CHOICE))
    log.trim(items)
    assert kept <= len(log) < kept + 70_000
