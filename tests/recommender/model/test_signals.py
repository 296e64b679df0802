"""Each signal and the ranker, stated in plain NumPy; and a signal that is added from outside."""

import copy
from dataclasses import dataclass, field
from typing import ClassVar

import numpy as np
import pandas as pd
import pytest

from streamrep import InputError, Recommender
from streamrep.recommender.model import influence, ranker
from streamrep.recommender.model.choices import CHOICE, DAY, HOUR, Choices
from streamrep.recommender.model.model import Ask
from streamrep.recommender.model.signals import BUILT_IN
from streamrep.signals import Signal
from streamrep.storage.schema import stored

ITEMS, USERS, NOW = 24, 40, 1e9 + 60 * DAY


def history():
    """No user chooses twice in a day, so each choice has an influence of 1."""
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"user": np.tile(range(USERS), 12), "day": np.repeat(range(0, 60, 5), USERS)})
    rows["item"] = rows.user % 3 + 3 * (8 * rng.random(len(rows)) ** 2).astype(int)
    return rows.assign(time=1e9 + (rows.day + 3 * rng.random(len(rows))) * DAY).drop(columns="day")


@pytest.fixture(scope="module")
def shop():
    shop = Recommender(
        {item: {"kind": f"k{item % 3}", "size": f"s{item % 4}"} for item in range(ITEMS)}, seed=0
    )
    shop.agent.advance(NOW)
    for user in range(USERS + 1):
        shop.set_user(user, {"country": f"c{user % 3}"})
    shop.warm_start(history())
    return shop


def features(shop, name, user=0):
    """A signal's features by name, for every item."""
    model = shop._state.model
    model.assess(Ask(shop._state.ledger.find(str(user)).state, NOW), np.arange(ITEMS, dtype=np.int32))
    signal, out = next(pair for pair in model.choice.active if pair[0].name == name)
    return dict(zip(signal.weights, out[:, :ITEMS].copy(), strict=True))


def pairs(steps, weigh):
    """The sum for each earlier and later item of one user, and each item's choices."""
    rows, sums = history().sort_values("time"), np.zeros((ITEMS, ITEMS))
    for back in range(1, steps + 1):
        before = rows.groupby("user").shift(back).dropna()
        after = rows.loc[before.index]
        weights = weigh(back) / (1 + (after.time - before.time) / DAY) ** 0.25
        np.add.at(sums, (before.item.astype(int), after.item), weights)
    return sums * (1 - np.eye(ITEMS)), np.bincount(rows.item, minlength=ITEMS)


def last_item(user=0):
    return history().query("user == @user").item.iloc[-1]


def test_a_trend_is_a_decayed_count_over_what_the_next_slower_one_predicts(shop):
    rows, lives = history(), np.array([HOUR, 8 * HOUR, 3 * DAY, 24 * DAY, 200 * DAY, np.inf])
    counts = np.array([np.bincount(rows.item, np.exp2((rows.time - NOW) / life), ITEMS) for life in lives])
    totals = counts.sum(axis=1, keepdims=True)
    expected = np.log((counts[:-1] + 0.5) / (totals[:-1] * counts[1:] / totals[1:] + 0.5))
    assert np.array(list(features(shop, "trend").values())[:5]) == pytest.approx(expected, abs=0.003)


def test_successors_are_sequential_rules(shop):
    sums, counts = pairs(3, lambda back: 1 / back)
    chances = sums[last_item()] / (counts[last_item()] + 3)
    assert features(shop, "successors")["last"] == pytest.approx(np.log1p(100 * chances) / 2, abs=0.003)


def test_companions_are_cosines(shop):
    sums, counts = pairs(10, lambda back: back**-0.5)
    cosines = (sums + sums.T) / np.sqrt(np.outer(counts + 3, counts + 3))
    assert features(shop, "companions")["last"] == pytest.approx(
        np.log1p(50 * cosines[last_item()]) / 2, abs=0.003
    )


def test_repeats_count_the_users_own_choices_and_everyones_habits(shop):
    rows, found = history(), features(shop, "repeats")
    own, again = rows[rows.user == 0], rows.duplicated(["user", "item"])
    lately = np.bincount(own.item, np.exp2((own.time - NOW) / (30 * DAY)), ITEMS)
    usual = (again.sum() + 0.1) / (len(rows) + 1)
    habits = (np.bincount(rows.item, again, ITEMS) + 2 * usual) / (
        np.bincount(rows.item, minlength=ITEMS) + 2
    )
    assert found["count"] == pytest.approx(np.log(np.bincount(own.item, minlength=ITEMS).clip(1)), abs=0.003)
    assert found["lately"] == pytest.approx(np.log1p(lately), abs=0.003)
    assert found["habit"] == pytest.approx(np.log((habits + 0.01) / (usual + 0.01)), abs=0.003)


def test_the_affinity_is_a_whitened_pca(shop):
    counts = pd.crosstab(history().user, history().item).to_numpy()
    y, e = counts**0.4, shop._state.model.choice.affinity.embedding
    roots = ((counts > 0).sum(axis=0) + 5) ** 0.25
    _, sizes, vt = np.linalg.svd(y / np.outer(((counts > 0).sum(axis=1) + 5) ** 0.25, roots))
    v = e.vectors[:ITEMS] / roots[:, None]
    assert e.spectrum[:3] == pytest.approx(sizes[:3] ** 2, rel=0.01)
    assert v[:, :3] @ v[:, :3].T == pytest.approx(vt[:3].T @ vt[:3], abs=0.002)
    beta = e.spectrum / (e.spectrum + e.spectrum[np.count_nonzero(e.spectrum) // 2])
    along = y[0] / (1 + y[0].sum()) / roots @ (v * beta) @ v.T * roots
    expected = np.sign(along) * np.log1p(100 * abs(along)) / 2
    assert features(shop, "affinity")["directions"] == pytest.approx(expected, abs=0.003)


def test_a_segment_is_its_choosers_over_those_expected_and_gives_way_to_own_choices(shop):
    rows = history().drop_duplicates(["user", "item"])
    own, everyone = (
        np.bincount(part.item, minlength=ITEMS) for part in (rows[rows.user % 3 == USERS % 3], rows)
    )
    expected = np.log((own + 4) / (own.sum() / everyone.sum() * everyone + 4))
    assert features(shop, "segments", USERS)["lift"] == pytest.approx(expected, abs=0.003)
    assert not features(shop, "segments", int(rows.user.value_counts().idxmax()))["lift"].any()


def test_a_similarity_is_a_weighted_sum_over_the_attributes(shop):
    model = shop._state.model
    x, weights = model.features.take(np.arange(ITEMS)).toarray(), model.choice.attributes.importance
    alike = x * weights[model.features.names] @ x[last_item()]
    assert features(shop, "attributes")["last"] == pytest.approx(
        np.sign(alike) * np.log1p(4 * abs(alike)), abs=0.003
    )


def test_an_attribute_that_predicts_choices_outweighs_one_that_does_not():
    shop = Recommender(
        {item: {"kind": f"k{item % 3}", "size": f"s{item % 4}"} for item in range(120)}, seed=0
    )
    users = np.repeat(range(300), 6)
    shop.warm_start(
        pd.DataFrame(
            {"user": users, "item": users % 3 + 3 * np.random.default_rng(0).integers(40, size=1_800)}
        )
    )
    same_kind, same_size = shop._state.model.choice.attributes.similarity(0, np.array([3, 4]))
    assert same_kind > 3 * same_size


@pytest.mark.parametrize("name", ["trend", "successors", "companions", "repeats", "segments", "affinity"])
def test_erasing_a_user_leaves_a_signal_as_if_they_had_never_come(shop, name):
    erased = copy.deepcopy(shop)
    for item in 1, 5, 1, 9:
        erased.feedback(USERS, item, 1)
    erased._state.model.choice.refit(at_once=True)
    asking = USERS - 3 if name != "segments" else 1_000
    erased.set_user(1_000, {"country": f"c{USERS % 3}"})
    changed = features(erased, name, asking)
    erased.erase_user(USERS)
    erased._state.model.choice.refit(at_once=True)
    untouched = copy.deepcopy(shop)
    untouched.set_user(1_000, {"country": f"c{USERS % 3}"})
    before, after = (np.array(list(features(each, name, asking).values())) for each in (untouched, erased))
    assert after == pytest.approx(before, abs=0.003)
    assert np.array(list(changed.values())) != pytest.approx(before, abs=0.003)


def test_the_ranker_follows_the_gradient_of_a_softmax():
    rng, net = np.random.default_rng(0), ranker.Ranker()
    net.use({f"f{n}": 0.3 for n in range(6)})
    net.state[0] = net.state[3] = rng.normal(0, 0.5, net.state[0].shape)
    x, start = rng.normal(size=(6, 20)).astype(np.float32), net.state[0].astype(float)

    def scores(w):
        units = x.T @ w[:6] + w[6]
        return units[:, -1] + np.maximum(units[:, :-1], 0) @ w[7, :-1]

    def loss(w):
        return np.log(np.exp(scores(w)).sum()) - scores(w)[4]

    hidden, out = np.zeros((ranker.HIDDEN, 20), np.float32), np.zeros(20, np.float32)
    net.score(x, 20, hidden, out)
    assert out == pytest.approx(scores(start), abs=1e-4)
    net.learn(x, 20, 4, 1.0, np.zeros(0, np.float32), hidden, out)
    nudges = 1e-6 * np.eye(start.size).reshape(-1, *start.shape)
    gradient = np.reshape([(loss(start + nudge) - loss(start)) / 1e-6 for nudge in nudges], start.shape)
    assert 10 * net.state[1] == pytest.approx(gradient, abs=1e-3)
    assert loss(net.state[0].astype(float)) < loss(start)


def test_items_that_nobody_has_chosen_are_in_the_order_of_their_likeness_whatever_the_hidden_units_say(shop):
    shop = copy.deepcopy(shop)
    shop.add_items({f"new {kind}": {"kind": f"k{kind}", "size": "new"} for kind in range(3)})
    net = shop._state.model.choice.ranker
    net.state[3, net.names.index("attributes.all"), 0], net.state[3, -1, 0] = 5, -5
    assert [shop.preview(user, eligible=shop.items[-3:])[0].item for user in range(3)] == shop.items[-3:]


def test_a_users_influence_on_one_item_is_bounded_within_a_day():
    rows = np.zeros(6, CHOICE)
    rows["worth"], rows["time"] = 1, [0, 1, 2, 3, 4, 2 * DAY]
    influence.weigh(rows, Choices.of_one_user(rows, np.zeros(0, np.int32)).previous, 0)
    assert rows["weight"] == pytest.approx([1, 1 / 4, 1 / 9, 1 / 16, 1 / 25, 1])
    assert [influence.for_ranker(rows[n : n + 1]) for n in range(5)] == pytest.approx(
        [1, 1, 1, 9 / 16, 9 / 25]
    )


@stored("test.next_number")
@dataclass(eq=False)
class NextNumber(Signal):
    """Says that the next row follows the last one, and counts the choices that it is told of."""

    name: ClassVar[str] = "next number"
    weights: ClassVar[dict[str, float]] = {"next": 0.0}
    reason: ClassVar[str] = "comes next"
    counted: list[float] = field(default_factory=lambda: [0.0])

    def update(self, choices, sign):
        self.counted[0] += sign * len(choices.new)

    def candidates(self, query):
        query.propose(query.items[:1] + 1)

    def features(self, query, out):
        out[0, : len(query.rows)] = 3 * np.isin(query.rows, query.items[:1] + 1)


def test_a_signal_from_outside_proposes_is_weighed_explains_erases_and_is_saved(tmp_path):
    rows = pd.DataFrame({"user": np.repeat(range(600), 2), "item": range(1_200), "time": range(1_200)})
    shop = Recommender(range(2_000), seed=0, signals=[NextNumber()])
    shop.warm_start(rows)
    shop.erase_user(0)
    shop.save(tmp_path / "shop")
    shop = Recommender.load(tmp_path / "shop")
    assert shop.preview(None, recent_items=[1_500])[0].item == 1_501
    assert shop.explain(None, 1_501, recent_items=[1_500]).reasons[0].text == "comes next"
    assert shop._state.model.choice.signals[-1].counted == [1_198]


def test_any_signal_can_be_switched_off_and_an_unknown_one_is_refused():
    for kind in BUILT_IN:
        shop = Recommender(range(ITEMS), seed=0, without=[kind.name])
        shop.warm_start(history()[:100])
        assert not [name for name in shop._state.model.choice.ranker.names if name.startswith(kind.name)]
        assert len(shop.recommend(0, 5)) == 5
    with pytest.raises(InputError, match="without must be a list of some of trend"):
        Recommender(without=["trends"])
