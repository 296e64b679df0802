"""Named values take one form, whatever form they came in."""

import datetime as dt
import json
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest

from streamrep import InputError
from streamrep.recommender.catalogue import named_values
from streamrep.recommender.catalogue.named_values import as_values

DAY = 86_400.0


@pytest.mark.parametrize(
    ("given", "checked"),
    [
        *[(one, 1.0) for one in (1, True, np.True_, np.int8(1), np.float32(1), Decimal(1), np.array(1))],
        *[(gap, None) for gap in (None, "", "  ", [], set(), np.zeros(0), [""], {"text": " "})],
        *[(cafe, "café") for cafe in ("Café", "CAFE\u0301", " café ", "ｃａｆé", np.str_("café"))],
        (["Hot", "dry", "HOT"], ["hot", "dry"]),
        ({"hot", "Dry"}, ["dry", "hot"]),
        (np.array(["b", "a"]), ["b", "a"]),
        *[(pair, [1.0, 2.0]) for pair in ([1, 2], (1.0, 2), np.array([1, 2], np.float32), pd.Series([1, 2]))],
        ({"text": "Green Tea"}, {"text": "Green Tea"}),
        (dt.date(1970, 1, 2), DAY),
        (dt.datetime(1970, 1, 2), DAY),
        (dt.datetime(1970, 1, 2, 1, tzinfo=dt.timezone(dt.timedelta(hours=1))), DAY),
        (pd.Timestamp("1970-01-02"), DAY),
        (np.datetime64("1970-02"), 31 * DAY),
        (dt.timedelta(days=1), DAY),
        (np.timedelta64(1, "D"), DAY),
    ],
)
def test_each_kind_has_one_form_that_survives_json(given, checked):
    once = as_values({"x": given}, "item 'a'")
    assert repr(once) == repr({"x": checked})
    assert as_values(json.loads(json.dumps(once)), "item 'a'") == once


def test_declared_text_keeps_its_spelling():
    once = as_values({"title": "Green Tea", "blurb": None}, "item 'a'", text=["title", "blurb"])
    assert once == {"title": {"text": "Green Tea"}, "blurb": None}
    assert as_values(once, "item 'a'", text=["title"]) == once
    with pytest.raises(InputError, match="'title' is text, so it must be a string"):
        as_values({"title": 5}, "item 'a'", text=["title"])


@pytest.mark.parametrize(
    ("bad", "reason"),
    [
        *[
            (x, "must be finite")
            for x in (np.nan, -np.inf, 10**400, [1, np.nan], pd.NaT, np.datetime64("NaT"))
        ],
        *[(x, "must be a number") for x in (b"a", 1j, object(), pd.NA)],
        (["a", 1], "only strings"),
        ({1, 2}, "only strings"),
        ([1, "a"], "real numbers"),
        ([[1, 2]], "one dimension"),
        (np.eye(2), "one dimension"),
        ({"a": 1}, "is a mapping"),
        ("\ud800", "not valid Unicode"),
        ("x" * (named_values.MAX_LABEL_LENGTH + 1), "declare it as text"),
        (["x"] * (named_values.MAX_TAGS + 1), "the limit is 1,024"),
        (np.broadcast_to(0.0, 10**12), "the limit is 8,192"),
        ({"text": "x" * (named_values.MAX_TEXT_LENGTH + 1)}, "the limit is 100,000"),
    ],
    ids=lambda case: type(case).__name__,
)
def test_a_bad_value_names_its_owner_and_name(bad, reason):
    with pytest.raises(InputError, match=f"^item 'a': 'price' .*{reason}"):
        as_values({"kind": "tea", "price": bad}, "item 'a'")


@pytest.mark.parametrize(
    ("bad", "reason"),
    [([1], "a mapping"), ({1: 2}, "name must be a string"), (dict.fromkeys(map(str, range(1_025))), "1,024")],
)
def test_a_bad_mapping_names_its_owner(bad, reason):
    with pytest.raises(InputError, match=f"^context.*{reason}"):
        as_values(bad, "context")
