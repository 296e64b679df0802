"""Numbers and dates that come as text, and ids too long for a float."""

import pytest

from streamrep import InputError, Recommender
from streamrep.recommender.recommender import state_of
from streamrep.serving.journal.journal import Journal
from streamrep.serving.json_requests import answer, parse

MARCH_14 = 1_710_374_400


def found(shop, **where):
    return sorted(place.item for place in shop.preview(None, 9, where=where))


@pytest.mark.parametrize(
    ("text", "value"),
    [
        *((text, 1204.5) for text in ("1204.50", " 1,204.50 ", "1.204,50 €", "USD 1204.5", "1 204,5")),
        *(
            (text, MARCH_14)
            for text in ("2024-03-14", "2024-03-14T01:00:00+01:00", "14.03.2024", "Mar 14, 2024")
        ),
        *[("2024-03-13 19:00:00 -0500", MARCH_14), ("2024-03-14 00:00:00 +0000 UTC", MARCH_14)],
        *[("TRUE", 1), ("5%", 0.05), ("1.234", 1.234)],
        *((text, text) for text in ("xl", "007", "nan", "1e999", str(2**53 + 1))),
    ],
)
def test_text_is_a_number_where_the_attribute_is_one(text, value):
    shop = Recommender({"a": {"x": -1, "code": "k"}, "b": {}})
    shop.update_item("b", {"x": text, "code": "12"})
    assert state_of(shop).attributes_of("b") == {"x": value, "code": "12"}
    assert found(shop, x=text) == ["b"]


@pytest.mark.parametrize("text", ["1,234", "01/02/2024"])
def test_text_with_two_readings_is_refused_and_changes_nothing(text):
    shop = Recommender({"a": {"x": 1}})
    for call in (lambda: shop.update_item("a", {"x": text}), lambda: found(shop, x={"min": text})):
        with pytest.raises(InputError, match=f"'x' is '{text}', which may"):
            call()
    assert found(shop, x=1) == ["a"]


def test_a_filter_finds_text_that_came_before_any_number():
    shop = Recommender({"a": {"price": "3.50", "zip": "12345"}, "b": {"price": "free", "zip": "n1"}})
    assert found(shop, price={"max": 10}) == found(shop, zip=12345) == ["a"]
    shop.add_items({"c": {"price": 4}, "d": {"price": 40}})
    assert found(shop, price={"max": "10"}) == ["a", "c"]


def test_a_long_id_matches_only_itself():
    mine = 70104911533563857
    sellers = {"mine": mine, "theirs": mine - 1, "short": 5}
    shop = Recommender({item: {"seller": one, "all": [one, 1]} for item, one in sellers.items() if one > 5})
    shop.add_items({"short": {"seller": 5}})
    assert found(shop, seller=mine) == found(shop, seller=str(mine)) == found(shop, all=mine) == ["mine"]
    assert found(shop, seller=[mine - 1, 5]) == ["short", "theirs"]
    assert len(shop.preview(None, 9, limit_per={"seller": 1})) == 3


def test_dates_in_a_request_last_through_a_restart(tmp_path):
    with Journal(tmp_path, Recommender({"old": {"added": MARCH_14}})) as journal:
        adding = {"type": "add_items", "items": {"new": {"added": "2025-07-25"}}, "expires": "2100-01-01"}
        assert answer(journal, parse(adding))["type"] == "ok"
        with pytest.raises(InputError, match="expires must be"):
            answer(journal, parse(adding | {"expires": "soon"}))
        with pytest.raises(InputError, match="which may"):
            answer(journal, parse(adding | {"items": {"new": {"added": "01/02/2025"}}}))
    assert '"expires":4102444800' in (tmp_path / "decisions.jsonl").read_text()
    with Journal(tmp_path) as journal:
        assert found(journal, added={"min": "2025-03-01"}) == ["new"]


def test_a_context_reads_numbers_as_text_and_stored_text_refuses_no_request():
    shop = Recommender(["a", "b"], seed=0)
    shop.set_user("ana", {"age": "1,234"})
    shop.set_user("bo", {"age": 30})
    for hour in range(20):
        shop.feedback(None, "ab"[hour > 9], 1, context={"hour": hour})
    assert len(shop.recommend("ana")) == 1
    late, as_text, early = (shop.explain(None, "b", context={"hour": x}).score for x in (19, "19", 0))
    assert late == as_text != early
