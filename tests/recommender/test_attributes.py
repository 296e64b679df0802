"""The store behaves as a list of dicts would, through any run of changes."""

import random

import numpy as np
import pytest

from streamrep import InputError, Recommender, StateError
from streamrep.recommender.catalogue.attributes import Attributes
from streamrep.recommender.catalogue.filters import as_filter
from streamrep.recommender.catalogue.named_values import MAX_NAMES
from streamrep.recommender.recommender import state_of
from streamrep.storage.statefile import dump_value, load_value

TAGS = [f"t{number}" for number in range(90)]


def some_values(rng):
    drawn = {
        "price": float(rng.randrange(20)),
        "size": rng.choice(["s", "xl", 40.0, 42.0]),
        "tags": rng.sample(TAGS, rng.randint(1, 6)),
        "sku": f"s{rng.randrange(10**6)}",
        "title": {"text": f"Tea {rng.random()}"},
        "look": [rng.random(), rng.random()],
    }
    return {name: rng.choice([value, value, None]) for name, value in drawn.items() if rng.random() < 0.8}


def listed(value):
    return value if isinstance(value, list) else [] if value is None else [value]


def passes(value, condition):
    if isinstance(condition, dict):
        return isinstance(value, float) and condition.get("min", 0) <= value <= condition.get("max", 99)
    return bool(set(listed(value)) & set(listed(condition)))


@pytest.mark.parametrize("seed", range(3))
def test_it_agrees_with_plain_dicts(seed):
    rng, store = random.Random(seed), Attributes()
    plain = {0: {"price": 1.0, "size": "s", "tags": ["t0"], "sku": "s"}, 1: {"size": 40.0}}
    store.set([0, 1], list(plain.values()))
    for step in range(300):
        rows = rng.sample(range(2, 8 + step // 6), rng.randint(1, 4))
        changes, action = [some_values(rng) for _ in rows], rng.choice(["set", "merge", "clear"])
        if action == "clear":
            store.clear(rows[0])
            plain.pop(rows[0], None)
        else:
            getattr(store, action)(rows, changes)
            for row, change in zip(rows, changes, strict=True):
                merged = (plain.get(row, {}) if action == "merge" else {}) | change
                plain[row] = {name: value for name, value in merged.items() if value is not None}
        if step % 100 == 50:
            store = load_value("store", dump_value("store", store, Attributes), Attributes)
        expected = [plain.get(row, {}) for row in range(store.size)]
        assert [store.get(row) for row in range(store.size)] == expected
        for where in (
            {"tags": rng.choice(TAGS)},
            {"tags": rng.sample(TAGS, rng.choice([0, 3, 30])), "price": {"min": 3, "max": 15}},
            {"size": ["xl", 42.0], "price": [1.0, 2.0, 3.0]},
            {"size": {"min": 41}},
            {},
        ):
            truth = [all(passes(row.get(name), test) for name, test in where.items()) for row in expected]
            assert store.matches(where).tolist() == truth
        for name in ("size", "tags", "sku"):
            keys = [next(iter(listed(row.get(name))), None) for row in expected]
            codes = store.groups(name).tolist()
            assert len(set(zip(keys, codes, strict=True))) == len(set(keys)) == len(set(codes))
            assert [code == -1 for code in codes] == [key is None for key in keys]


def test_churn_does_not_grow_it():
    store = Attributes()
    store.set([0], [{"sku": "kept"}])
    store.groups("sku")
    for number in range(3_000):
        store.set([1 + number % 5], [{"sku": f"s{number}", f"name{number}": 1.0}])
    assert len(store.names) == 6
    assert len(store.columns["sku"]["labels"].labels) < 200


@pytest.fixture
def store():
    store = Attributes()
    store.set([0, 1], [{"kind": "tea", "price": 4.0, "new": 1.0, "look": [1.0, 2.0]}, {"kind": "café"}])
    return store


def test_conditions_are_read_as_values_are(store):
    assert store.matches({"kind": "CAFE\u0301"}).tolist() == [False, True]
    assert store.matches({"new": True, "price": {"min": None, "max": 4}}).tolist() == [True, False]
    assert store.matches({"kind": "oil"}).tolist() == [False, False]
    checked = as_filter({"kind": {"Tea", "jam"}, "price": {"max": 3}})
    assert as_filter(checked) == checked == {"kind": ["jam", "tea"], "price": {"max": 3.0}}


def test_reserved_rows_are_gaps(store):
    store.reserve(4)
    assert store.matches({"kind": "tea"}).tolist() == [True, False, False, False]
    assert store.groups("kind")[2:].tolist() == [-1, -1]


@pytest.mark.parametrize(
    ("where", "reason"),
    [
        (
            {"knid": "tea"},
            "no item has the attribute 'knid'; the known ones are 'kind', 'look', 'new', 'price'",
        ),
        ({"price": "four"}, "'price' holds numbers"),
        ({"kind": {"max": 1}}, "'kind' holds categories"),
        ({"look": 1}, "'look' holds vectors"),
        ({"price": {"below": 1}}, '"min", "max" and "not"'),
        ({"price": {"max": "ten"}}, "numbers or times"),
        ({"price": float("nan")}, "'price' must be finite"),
        ({"kind": None}, "None or blank"),
        ({"price": range(10**9)}, "the limit is 10,000"),
        ("kind", "must be a mapping"),
    ],
)
def test_a_filter_that_cannot_be_meant_is_refused(store, where, reason):
    with pytest.raises(InputError, match=f"^where.*{reason}"):
        store.matches(where)


@pytest.mark.parametrize(("name", "reason"), [("brand", "the known ones are"), ("look", "cannot group")])
def test_groups_need_a_number_or_a_label(store, name, reason):
    with pytest.raises(InputError, match=f"^limit_per.*{reason}"):
        store.groups(name)


def test_a_stored_label_of_no_row_is_refused(store):
    store.columns["kind"]["labels"].owners[0] = 99
    with pytest.raises(StateError, match="runs do not add up"):
        load_value("store", dump_value("store", store, Attributes), Attributes)


def test_a_refused_change_changes_nothing(store):
    before = dump_value("store", store, Attributes)
    with pytest.raises(InputError, match="item 'b': 'look' has 3 entries, but other items have 2"):
        store.check([{}, {"look": [1.0, 2.0, 3.0]}], ["a", "b"])
    with pytest.raises(InputError, match="3 entries"):
        store.set([0, 1], [{}, {"look": [1.0, 2.0, 3.0]}])
    with pytest.raises(InputError, match="1,024 attribute names"):
        store.merge([0], [dict.fromkeys(map(str, range(MAX_NAMES)), 1.0)])
    assert dump_value("store", store, Attributes) == before


@pytest.mark.parametrize(
    "values", [{"v": [0.5] * 8_192}, {f"n{n}": 1.5 for n in range(500)}, {f"c{n}": "x" for n in range(500)}]
)
def test_what_few_items_have_takes_room_for_them_alone(values):
    store = Attributes()
    store.set([3], [values])
    store.set([24_000], [values])
    assert len(dump_value("attributes", store, Attributes)) < 600_000
    assert (store.get(3), store.get(24_000), store.get(4)) == (values, values, {})


def test_a_column_filters_and_groups_alike_as_it_fills_and_empties():
    rng, store, held = np.random.default_rng(0), Attributes(), {}
    for count in 3, 40, 9_000, 20_000, 5:
        if count == 5:
            for row in list(held)[3:]:
                store.clear(row)
                del held[row]
        rows = rng.choice(30_000 * (1 + (count == 5)), count, replace=False).tolist()
        held |= {row: {"n": float(row % 7), "c": f"c{row % 5}"} for row in rows}
        store.set(rows, [held[row] for row in rows])
        store = load_value("attributes", dump_value("attributes", store, Attributes), Attributes)
        found = np.flatnonzero(store.matches({"n": {"max": 3}, "c": ["c1", "c2"]})).tolist()
        assert found == sorted(row for row in held if row % 7 <= 3 and row % 5 in (1, 2))
        for name, kinds in ("n", 7), ("c", 5):
            codes = store.groups(name)
            assert np.flatnonzero(codes >= 0).tolist() == sorted(held)
            assert len({(codes[row], row % kinds) for row in held}) == len({row % kinds for row in held})


def test_an_item_has_nothing_of_the_one_whose_row_it_takes():
    shop = Recommender({n: {"colour": "red"} for n in range(1_400)}, seed=0)
    shop.retire_items(range(1, 1_400))
    shop.add_items(["bare"])
    shop.add_items({"sized": {"size": 3}})
    assert len(state_of(shop).catalogue.ids) == 1_400
    assert [each.item for each in shop.preview("ana", 5, where={"colour": "red"})] == [0]
    assert [state_of(shop).attributes_of(item) for item in ("bare", "sized")] == [{}, {"size": 3}]
