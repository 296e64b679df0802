"""Closed loops in which nearly every slate is ignored, and what one visitor or reward may do to a shop."""

import copy
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from slow import slow

from streamrep import InputError, Recommender
from streamrep.recommender.recommender import state_of

ITEMS, USERS, GROUPS, START = 600, 400, 6, 1.7e9
KINDS = {"click": 1, "purchase": 5}
#: A user wants the items of their own group, and those with low numbers most.
APPEAL = np.where(np.arange(ITEMS) % GROUPS == np.arange(GROUPS)[:, None], 1, 0.03) / (
    1 + np.arange(ITEMS) / 60
)


@pytest.fixture(scope="module")
def launch():
    rng = np.random.default_rng(0)
    users = rng.integers(USERS, size=6_000)
    items = (np.log(APPEAL[users % GROUPS]) + rng.gumbel(size=(len(users), ITEMS))).argmax(axis=1)
    shop = Recommender(range(ITEMS), seed=0, rewards=KINDS, reward_timeout=60)
    shop.agent.advance(START)
    shop.warm_start(
        pd.DataFrame({"user": users, "item": items, "time": np.linspace(START - 1e7, START, 6_000)})
    )
    return shop


@pytest.fixture
def shop(launch):
    return copy.deepcopy(launch)


def worth(shop, users=range(100)):
    return np.mean([APPEAL[user % GROUPS, place.item] for user in users for place in shop.preview(user, 10)])


def serve(shop, turns, heard, user=lambda turn: turn % USERS, season=0):
    """A visit each second. Returns the kinds of the events."""
    rng, events = np.random.default_rng(turns.start), []
    for turn in turns:
        events += shop.agent.advance(START + turn)
        who = user(turn)
        for place in shop.recommend(who, 10):
            if rng.random() < heard * APPEAL[((who or 0) + season) % GROUPS, place.item]:
                events += shop.observe(place.id, "click")
    return [event.kind for event in events]


@pytest.mark.parametrize("heard", [0, 0.002, 0.05])
def test_silence_does_not_harm_the_lists(shop, launch, heard):
    assert "representation_switch" not in serve(shop, range(1_500), heard)
    assert worth(shop) > 0.95 * worth(launch)


@pytest.mark.parametrize(("heard", "unreported"), [(0.2, 0), (0.05, 0), (0.2, 700)])
def test_clicks_that_come_half_way_through_the_wait_do_not_harm_the_lists(shop, launch, heard, unreported):
    rng, due = np.random.default_rng(0), {}
    for turn in range(1_500):
        shop.agent.advance(START + turn / 10)
        slate, chances = shop.recommend(turn % USERS, 10), heard * APPEAL[turn % USERS % GROUPS]
        due[turn + 300] = [p.id for p in slate if turn >= unreported and rng.random() < chances[p.item]]
        for decision in due.pop(turn, ()):
            shop.observe(decision, "click")
    assert worth(shop) > 0.95 * worth(launch)
    assert state_of(shop).model.response.quality.values[:, 0, 0].max() < 1_000


@pytest.mark.parametrize("heard", [0.2, 0.5])
def test_users_who_click_several_items_and_the_same_ones_again_keep_good_lists(shop, launch, heard):
    serve(shop, range(3_000), heard)
    assert worth(shop) > 0.95 * worth(launch)


def test_a_waiting_slate_is_judged_by_the_exponent_as_it_now_is(shop):
    state = state_of(shop)
    slate = state.ledger.slate_of(shop.recommend(3, 10)[0].id)
    then = slate.impressions(ratio := state.model.response.weights.ratio)["chance"]
    assert then.min() < 0.9 < then.max() <= 1
    assert slate.impressions(ratio / 2)["chance"] == pytest.approx(np.sqrt(then))


@pytest.mark.parametrize("who", [None, 7, "everyone"])
def test_a_burst_of_ignored_slates_does_no_harm_and_is_a_warning_and_no_switch(shop, launch, who):
    serve(shop, range(500), 0.05)
    events = serve(shop, range(500, 1_500), 0, lambda turn: turn % USERS if who == "everyone" else who)
    assert (events.count("rewards_stopped"), events.count("representation_switch")) == (1, 0)
    assert worth(shop) > 0.95 * worth(launch)


def test_a_change_in_tastes_is_a_switch_and_a_loss_of_most_clicks_is_not(shop):
    serve(shop, range(500), 0.1)
    changed = serve(copy.deepcopy(shop), range(500, 2_000), 0.1, season=1)
    lost = serve(shop, range(500, 2_000), 0.025)
    assert ("representation_switch" in changed, "representation_switch" in lost) == (True, False)


def test_a_customer_who_reloads_a_page_gets_a_list_that_varies_and_stays_good(shop, launch):
    serve(shop, range(300), 0.05)
    slates = set()
    for turn in range(300, 350):
        shop.agent.advance(START + turn)
        slates.add(frozenset(place.item for place in shop.recommend(3, 10)))
    assert len(slates) > 3
    assert worth(shop, [3]) > 0.8 * worth(launch, [3])


@pytest.mark.parametrize("who", [None, 5])
def test_one_visitor_or_all_anonymous_ones_cannot_put_an_item_in_everyones_list(shop, launch, who):
    for turn in range(1_000):
        shop.agent.advance(START + turn)
        shop.feedback(who, 599, "click")
        shop.observe(shop.recommend(who, eligible=[599])[0].id, "click")
    assert sum(place.item == 599 for user in range(6, 106) for place in shop.preview(user, 10)) <= 2
    assert worth(shop) > 0.95 * worth(launch)


def test_huge_amounts_are_reported_and_have_a_bounded_influence(shop, launch):
    serve(shop, range(300), 0.05)
    for user in range(6):
        events = shop.observe(shop.recommend(user)[0].id, "purchase", amount=1e9)
        assert "outlier_reward" in [event.kind for event in events]
    assert 0 < shop.preview(9)[0].score < 100
    assert worth(shop) > 0.95 * worth(launch)


def test_a_refund_takes_back_its_purchase_and_nothing_else(shop):
    shop.feedback("ana", 8, "purchase", amount=5)
    shop.feedback("ana", 9, "purchase", amount=5)
    shop.feedback("ana", 8, "purchase", amount=-5)
    shop.feedback("bo", 8, "purchase")
    assert [shop.export_user(user)["likes"] for user in ("ana", "bo")] == [[9], [8]]


def test_a_refund_that_is_sent_twice_takes_back_one_purchase(shop):
    shop.feedback("ana", 8, "purchase")
    (place,) = shop.recommend("ana", eligible=[8])
    events = [shop.observe(place.id, "purchase", amount) for amount in (5, -5, -5)]
    assert (events[-1][-1].kind, shop.export_user("ana")["likes"]) == ("ignored_reward", [8])


def test_the_first_clicks_give_no_score_far_above_any_reward():
    shop = Recommender(range(20), seed=0, default_reward=0)
    for user in range(8):
        shop.observe(shop.recommend(user, 5)[0].id, 1)
        assert (
            0
            < shop.preview(user)[0].score
            == pytest.approx(shop.explain(user, shop.preview(user)[0].item).score)
        )
        assert shop.preview(user)[0].score < 2


def test_a_time_in_milliseconds_is_refused_without_a_clock_too():
    with pytest.raises(InputError, match="more than a day after the clock"):
        Recommender(["tea"]).feedback("ana", "tea", 1, time=1.7e12)


def test_a_user_can_be_erased_before_there_is_any_item():
    shop = Recommender()
    shop.set_user("ana", {"country": "FR"})
    shop.erase_user("ana")
    assert shop.export_user("ana")["attributes"] == {}


@pytest.mark.parametrize(("default", "good", "bad"), [(0, -1, -5), (3, 2, 1), (0, None, -1)])
def test_rewards_that_are_all_below_the_default_are_learned_as_costs(default, good, bad):
    shop, best = Recommender(range(20), seed=0, default_reward=default, max_pending=20), []
    for turn in range(400):
        for place in shop.recommend(turn % 40, 2):
            best.append(place.item >= 17)
            if (reward := good if best[-1] else bad) is not None:
                shop.observe(place.id, reward)
    assert np.mean(best[-200:]) > 0.9
    assert shop.explain("new", 19).quality == pytest.approx(
        default if good is None else good, abs=0.25 * (default - bad)
    )


def test_a_few_dislikes_before_any_click_are_not_taken_for_costs():
    shop = Recommender(range(20), seed=0, default_reward=0)
    for user in range(40):
        shop.observe(shop.recommend(user, 10)[0].id, -1)
    assert shop.preview("new")[0].score >= 0 == shop._state.model.units.floor


def test_a_purchase_after_the_wait_is_the_users_choice_once(shop):
    (place,) = shop.recommend("ana")
    shop.agent.advance(START + 3_600)
    kinds = [shop.observe(place.id, "purchase")[-1].kind for _ in range(2)]
    assert (kinds, shop.export_user("ana")["likes"]) == (["late_reward", "ignored_reward"], [place.item])


def test_events_that_come_out_of_order_give_the_lists_of_the_same_events_in_order(launch):
    events, lists = [(6, START - 9_000), (13, START - 6_000), (20, START - 3_000)], []
    for order in events, events[::-1]:
        shop = copy.deepcopy(launch)
        for item, time in order:
            shop.feedback("ana", item, "click", time=time)
        lists.append([shop.export_user("ana")["likes"], [place.item for place in shop.preview("ana", 10)]])
    assert lists[0] == lists[1]
    assert lists[0][0] == [6, 13, 20]


def test_recent_items_count_for_one_request_and_teach_nothing(shop):
    before = shop.__getstate__()
    slate = shop.preview(None, 10, recent_items=[2, "unknown", 8, 8])
    assert np.mean([place.item % GROUPS == 2 for place in slate]) >= 0.8
    assert shop.__getstate__() == before


def test_a_narrow_filter_still_fills_its_slate_from_items_that_no_signal_proposes():
    shop = Recommender({item: {"shelf": f"s{item % 3}"} for item in range(9_000)}, seed=0)
    shop.warm_start(pd.DataFrame({"user": np.arange(3_000) % 100, "item": 3 * np.arange(3_000)}))
    slate = shop.recommend(0, 500, where={"shelf": "s1"}, exclude=range(4_500))
    assert len({place.item for place in slate if place.item % 3 == 1 and place.item >= 4_500}) == 500


def test_one_context_keeps_a_small_shops_state_small():
    shop = Recommender(range(45), seed=0)
    shop.observe(shop.recommend("ana", 5, context={"device": "phone"})[0].id, 1)
    assert len(shop.__getstate__()) < 500_000


@slow
def test_the_same_seed_and_calls_give_the_same_scores_in_another_process(launch, tmp_path):
    program = """
import sys, streamrep
shop = streamrep.Recommender.load(sys.argv[1])
for turn in range(300):
    shop.agent.advance(1.7e9 + turn)
    slate = shop.recommend(turn % 50, 10, context={"hour": turn % 24})
    shop.observe(slate[turn % 10].id, "click")
    shop.feedback(turn % 70, turn, "purchase")
print([(place.item, place.score) for place in slate])
"""
    launch.save(tmp_path / "shop")
    runs = [subprocess.check_output([sys.executable, "-c", program, tmp_path / "shop"]) for _ in range(2)]
    assert runs[0] == runs[1] != b""


@pytest.mark.parametrize(("robot", "share"), [(7, 0.7), (100, 0.8), (None, 0.8)])
def test_a_robot_among_real_visitors_is_no_switch(shop, robot, share):
    rng, events = np.random.default_rng(0), []
    serve(shop, range(500), 0.1)
    for turn in range(500, 1_800):
        events += shop.agent.advance(START + turn)
        if rng.random() < share:
            shop.recommend(robot, 10)
            continue
        for place in shop.recommend(user := int(rng.integers(USERS)), 10):
            if rng.random() < 0.1 * APPEAL[user % GROUPS, place.item]:
                events += shop.observe(place.id, "click")
    assert "representation_switch" not in {event.kind for event in events}
