"""Ranking measures, their groups and their intervals."""

import numpy as np
import pytest

from streamrep.evaluation.item_policies import Listed
from streamrep.evaluation.ranking import Drawn, Hidden, MostLiked, measure, rank_hidden


def test_the_measures_are_their_definitions():
    ideal = 1 + 1 / np.log2(3) + 1 / 2
    assert measure(np.array([4, 1, 2]), np.arange(3, 9), 3) == pytest.approx((1 / ideal, 1 / 6, 1))
    assert measure(np.array([4, 1, 2]), np.array([2]), 3) == (0.5, 1, 1)
    assert measure(np.array([4]), np.array([4, 5, 6]), 3) == pytest.approx((1 / ideal, 1 / 3, 1))
    assert measure(np.array([], int), np.array([2]), 3) == (0, 0, 0)


def test_groups_part_the_users_and_the_hidden_likes():
    users = [Hidden("old", np.array([0]), np.array([1, 3])), Hidden("new", np.array([], int), np.array([2]))]
    known = np.array([True, True, True, False])
    groups = rank_hidden(users, known, {"it": Listed({None: np.array([0, 3, 2, 1])})}, 2)
    found = {name: (x.users, x.values()["it"]["recall"].estimate.value) for name, x in groups.items()}
    assert found == {
        "all": (2, 0.25),
        "returning_users": (1, 0.5),
        "new_users": (1, 0),
        "known_items": (2, 0),
        "new_items": (1, 1),
    }
    assert [groups[name].coverage("it").value for name in ("all", "known_items")] == [3 / 4, 2 / 3]


def test_no_list_holds_an_item_that_the_user_has_seen():
    rng, seen = np.random.default_rng(0), np.array([1, 3])
    assert MostLiked(np.array([1.0, 9, 2, 8, 5]), rng).top("u", seen, 2).tolist() == [4, 2]
    assert sorted(Drawn(5, rng).top("u", seen, 9)) == [0, 2, 4]


def test_intervals_hold_what_a_random_list_is_worth():
    items, users, k, covered = 400, 60, 5, []
    for seed in range(100):
        rng = np.random.default_rng(seed)
        hidden = [Hidden("u", np.zeros(0, int), np.arange(40))] * users
        group = rank_hidden(hidden, np.ones(items, bool), {"it": Drawn(items, rng)}, k)["all"]
        values = group.values()["it"]
        truths = [(values["ndcg"].estimate, 0.1), (values["recall"].estimate, k / items)]
        truths.append((group.coverage("it"), 1 - (1 - k / items) ** users))
        covered.append([estimate.low <= truth <= estimate.high for estimate, truth in truths])
    assert np.mean(covered, axis=0).min() >= 0.9
