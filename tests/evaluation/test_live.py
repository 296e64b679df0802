"""The protocol in time order, and its baselines against plain statements of them."""

from collections import Counter
from dataclasses import fields

import numpy as np
import pytest

from streamrep import Agent, Recommender
from streamrep.evaluation.live import Stream, play
from streamrep.evaluation.live_baselines import Again, RandomItems, Rules, Trending, half_lives
from streamrep.evaluation.live_policies import DatedList, LiveAgent, LiveLists, Served
from streamrep.evaluation.ranking import Group

USERS, ITEMS, ROWS, START = 25, 60, 500, 300
NAMES = [str(user) for user in range(USERS)]


def stream_of(seed):
    """New items keep coming, and one row in ten is no like."""
    rng = np.random.default_rng(seed)
    items = (rng.random(ROWS) * np.linspace(10, ITEMS, ROWS)).astype(int)
    stream = Stream.of_likes(rng.integers(USERS, size=ROWS), items, np.cumsum(rng.exponential(200, ROWS)))
    stream.liked[:] = rng.random(ROWS) > 0.1
    return stream


def columns_of(stream):
    return [getattr(stream, column.name) for column in fields(stream)]


def every_policy():
    rng = np.random.default_rng(0)
    shop = Recommender(seed=0, reward_timeout=600, default_reward=0)
    return {
        "catalogue": Served(shop, NAMES, range(ITEMS), list, explained=True),
        "trending": Trending(ITEMS, 3_600),
        "rules": Rules(ITEMS, 3_600),
        "again": Again(ITEMS, 3_600),
        "popularity": Trending(ITEMS),
        "random": RandomItems(rng),
        "adaptive": LiveAgent(Agent(4, seed=0), np.inf, NAMES, rng.normal(size=(ITEMS, 4)), rng),
    }


class Spy:
    """Records all that it is given."""

    def __init__(self):
        self.calls = []

    def begin(self, history):
        self.history = history

    def rank(self, request):
        self.calls.append(request)
        return np.zeros(0, np.int64)

    def update(self, event):
        self.calls.append(event)


@pytest.mark.parametrize("repeats", [False, True])
def test_a_policy_is_asked_before_it_is_told_and_is_given_only_the_past(repeats):
    stream, spy = stream_of(0), Spy()
    played = play(stream, START, {"spy": spy}, repeats=repeats)
    assert spy.history.item.tolist() == stream.item[:START].tolist()
    row, asked, arrays = START, [], columns_of(spy.history)
    for call in spy.calls:
        assert (call.user, call.time) == (stream.user[row], stream.time[row])
        if hasattr(call, "item"):
            assert (call.item, call.first) == (stream.item[row], stream.item[row] not in stream.item[:row])
            row += 1
            continue
        own = stream.user[:row] == call.user
        past = stream.item[:row][own]
        assert call.likes.tolist() == past[stream.liked[:row][own]].tolist()
        assert set(call.excluded) == set(past[-1:] if repeats or stream.item[row] in past else past)
        assert call.shown == (repeats or stream.item[row] not in past)
        assert stream.liked[row]
        asked.append(row)
        arrays += [call.likes, call.excluded]
    assert (row, asked) == (ROWS, played.rows.tolist())
    assert len(asked) > 150
    # A view of the stream would reach its later rows.
    assert not any(np.shares_memory(array, column) for array in arrays for column in columns_of(stream))


def test_no_list_depends_on_the_event_that_it_is_scored_on_or_on_any_later_one():
    stream, other = stream_of(0), stream_of(1)
    first = play(stream, START, every_policy(), repeats=True)
    cut = first.rows[place := len(first.rows) // 2]
    stream.item[cut] = next(x for x in range(ITEMS) if x not in stream.item[:cut])
    stream.item[cut + 1 :], stream.user[cut + 1 :] = other.item[cut + 1 :], other.user[cut + 1 :]
    second = play(stream, START, every_policy(), repeats=True)
    for name in first.lists:
        one, two = ([top.tolist() for top in played.lists[name]] for played in (first, second))
        assert one[: place + 1] == two[: place + 1], name
        assert one[place + 1 :] != two[place + 1 :], name
        for row, top in zip(second.rows, two, strict=True):
            assert set(top) <= set(stream.item[:row]), name
            assert len(set(top)) == 10, name


def test_the_baselines_are_their_definitions():
    stream, life = stream_of(2), 5_000
    policies = {"trending": Trending(ITEMS, life), "rules": Rules(ITEMS, life), "again": Again(ITEMS, life)}
    played = play(stream, START, policies | {"popularity": Trending(ITEMS)}, k=3)
    for at, row in enumerate(played.rows):
        likes = stream.select(np.flatnonzero(stream.liked[:row]))
        trend = np.bincount(likes.item, 0.5 ** ((stream.time[row] - likes.time) / life), ITEMS)
        own, rules = likes.item[likes.user == stream.user[row]], Counter()
        for user in range(USERS):
            items = likes.item[likes.user == user]
            for place in np.flatnonzero(items == own[-1]):
                for steps, item in enumerate(items[place + 1 : place + 11], 1):
                    rules[item] += 1 / steps
        scores = {
            "trending": trend,
            "popularity": np.bincount(likes.item, minlength=ITEMS),
            "rules": np.array([rules[item] for item in range(ITEMS)]),
            "again": np.bincount(own, minlength=ITEMS) + trend / 1e3,
        }
        past = stream.item[:row][stream.user[:row] == stream.user[row]]
        allowed = np.setdiff1d(likes.item, past[-1:] if played.repeat[at] else past)
        for name, score in scores.items():
            top = played.lists[name][at]
            assert set(top) <= set(allowed)
            assert score[top] == pytest.approx(np.sort(score[allowed])[::-1][:3]), name


def test_events_are_told_apart():
    rows = [(0, 0, 0), (0, 1, 60), (1, 0, 70), (0, 0, 80), (0, 0, 90), (0, 2, 5_000), (0, 3, 5_000)]
    lists = LiveLists([DatedList(0, None, np.array([0, 3, 2]))], NAMES)
    played = play(Stream.of_likes(*zip(*rows, strict=True)), 2, {"it": lists})
    assert played.rows.tolist() == [2, 3, 5, 6]  # the same item twice running is never scored
    assert played.counted.tolist() == (~played.repeat).tolist() == [True, False, True, True]
    assert played.first_visit.tolist() == [True, True, False, False]
    assert played.simultaneous.tolist() == [False, False, False, True]
    assert played.gains("it") == pytest.approx([1, 1 / np.log2(3), 1])
    assert played.repeat_share == 2 / 5


def test_scored_events_are_spread_over_the_log_and_progress_adds_up():
    shares = []
    stream = Stream.of_likes(np.arange(5_000), np.zeros(5_000), np.arange(5_000))
    played = play(stream, 1_000, {}, scored=100, progress=shares.append)
    assert played.rows.tolist() == list(range(1_000, 5_000, 40))
    assert sum(shares) == pytest.approx(1)
    assert max(shares) < 0.25


def test_a_hit_is_a_click_and_the_other_places_time_out():
    stream, served = stream_of(0), every_policy()["catalogue"]
    played = play(stream, START, {"it": served})
    served.shop.agent.advance(stream.time[-1] + 601)
    stats, hits = served.shop.agent.stats, np.count_nonzero(played.gains("it"))
    assert stats.decisions == 10 * played.counted.sum()
    assert len(served.reasons) == hits > 5
    assert hits <= stats.decisions - stats.expired_decisions < 1.5 * hits  # a later event may be a click too


@pytest.mark.parametrize("span", [1.0, 2_000, 86_400, 3e7, 1e12])
def test_half_lives_suit_the_scale_of_the_times(span):
    lives = half_lives(np.linspace(0, span, 10_000))
    assert lives[0] < span / 100
    assert lives[-1] <= 2 * span < 9 * lives[-1]
    assert half_lives(np.append(-1e4 * span, np.linspace(0, span, 10_000))) == lives


def test_intervals_count_users_and_not_events():
    """A user's twenty events all hit or all miss, so they are worth one."""
    covered = []
    for seed in range(100):
        group = Group(["it"], np.ones(2, bool), 1)
        for user, hit in enumerate(np.random.default_rng(seed).random(40) < 0.3):
            for _ in range(20):
                group.add(user, {"it": np.array([0])}, np.array([int(not hit)]))
        estimate = group.values()["it"]["ndcg"].estimate
        covered.append(estimate.low <= 0.3 <= estimate.high)
    assert (group.users, group.likes) == (40, 800)
    assert np.mean(covered) >= 0.9
