"""Tables of items and users as shops export them: their ids, their kinds of column, and what is left out."""

import json

import pandas as pd
import pytest

from streamrep import InputError, Recommender
from streamrep.tables import read_attributes


def column(name, cells, **options):
    rows = read_attributes(pd.DataFrame({"id": range(len(cells)), name: cells}), **options)[1]
    return [row.get(name) for row in rows]


#: A name, its cells, and what they become.
COLUMNS = [
    ("Tags", ["Gold, Gift", "A|B, C", "2024"], [("Gold", "Gift"), ("A|B", "C"), ("2024",)]),
    ("colours", ["red; blue", "blue", "tan; red"], [("red", "blue"), ("blue",), ("tan", "red")]),
    ("origin", ["Paris, France", "Lyon, France", "Peru"], ["Paris, France", "Lyon, France", "Peru"]),
    ("brand", ["Elm, Inc.", "Elm"], ["Elm, Inc.", "Elm"]),
    ("cut", ["slim", '["slim","tall"]', "wide"], [("slim",), ("slim", "tall"), ("wide",)]),
    ("price", ["15.00 USD", "USD 1,200.50", "8USD"], [15, 1200.5, 8]),
    ("cost", ["1.204,50 EUR", "8,00 EUR"], [1204.5, 8]),
    ("pack", ["12 PCS", "6 PCS"], ["12 PCS", "6 PCS"]),
    ("size", ["38", "40", "XL"], ["38", "40", "XL"]),
    ("seller", [2**53 + 1, 5], [str(2**53 + 1), "5"]),
    ("sellers", [[2**53 + 1], [5]], [(str(2**53 + 1),), ("5",)]),
    ("description", ["Tea | green", "Jam"], ["Tea | green", "Jam"]),
    (
        "blurb",
        ["A tea that is good all day | boxed", "Jam"],
        ["A tea that is good all day | boxed", "Jam"],
    ),
]


def test_each_column_is_read_as_what_it_holds():
    frame = pd.DataFrame({name: pd.Series(cells, dtype=object) for name, cells, _ in COLUMNS})
    rows = read_attributes(frame.where(frame.notna(), None).assign(id=range(3)))[1]
    for name, _, values in COLUMNS:
        assert [row[name] for row in rows if name in row] == values, name


def test_a_long_description_is_text_and_two_currencies_are_refused():
    shop = Recommender.from_table(pd.DataFrame({"id": [1, 2, 3], "more": ["tea " * 400, "a", "b"]}))
    assert shop.items == [1, 2, 3]
    with pytest.raises(InputError, match="'12 EUR' is in another currency"):
        column("price", ["15 USD", "12 EUR"])


def test_an_objects_members_are_attributes(write):
    labels = [{"topics": ["a", "b"], "size": {"cm": 2}, "v": [0.5, 1]}, ["c"], None]
    lines = "".join(json.dumps({"ItemId": at, "Labels": x}) + "\n" for at, x in enumerate(labels))
    rows = read_attributes(write(lines, "items.jsonl"))[1]
    assert rows[0].pop("Labels.v").tolist() == [0.5, 1]
    assert rows == [{"Labels.topics": ("a", "b"), "Labels.size.cm": 2}, {"Labels": ("c",)}, {}]
    assert read_attributes(write(lines, "items.jsonl"), columns={"ignore": "Labels.size"})[1][0].keys() == {
        "Labels.topics",
        "Labels.v",
    }
    keyed = json.dumps({"id": 1, "seen": dict.fromkeys(map(str, range(2_000)), 1)})
    for path in (write(keyed, "keyed.jsonl"), write("id,seen\n1,{'x': 1}\n")):
        with pytest.raises(InputError, match=r"'seen' holds objects that .*columns={'ignore': NAME}"):
            read_attributes(path)
        assert read_attributes(path, columns={"ignore": "seen"})[1] == [{}]


@pytest.mark.parametrize(
    ("table", "subject", "ids"),
    [
        ("product_id,user_id\na,s\n", "items", ["a"]),
        ("id,product_id\n1,a\n", "items", ["a"]),
        ("id,sku,course_id\n1,a,c\n2,b,c\n", "items", ["1", "2"]),
        ("id,customer_id,item\n1,u,a\n", "users", ["u"]),
        ("Published,id\n1999,a\n0,b\n", "items", ["a", "b"]),
        ("id,status\na,Draft\nb,sold\nc,archived\n", "items", ["b"]),
        ("id,active\na,0\n", "users", ["a"]),
        ("product_id,variant,active\na,S,no\na,L,yes\nb,S,no\n", "items", ["a"]),
        ("id,parent\na,\nb,a\n", "items", ["a", "b"]),
        ("id,type,parent\nb,variation,id:a\na,variable,\nc,variation,id:z\n", "items", ["a", "c"]),
    ],
)
def test_which_rows_are_items_and_by_which_ids(table, subject, ids, write):
    assert read_attributes(write(table), subject=subject)[0] == ids


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ("thing,user_id\na,s\n", "no id column.*'thing', 'user_id'"),
        ("id,video_id\n1,a\n2,b\n", "'id' and 'video_id' could each be the id.*the argument id="),
        ("id,title\na,Tea\na,Jam\n", "listed twice"),
        ("id,published\na,false\n", "by 'published', every item is hidden.*columns={'hidden': ''}"),
    ],
)
def test_a_catalogue_in_doubt_is_refused(table, message, write):
    with pytest.raises(InputError, match=message):
        Recommender.from_table(write(table))


def test_columns_say_what_the_names_do_not(write):
    path = write('code,of,off,published,cut\na,,0,0,"x, y"\nb,a,0,0,z\nc,,1,0,z\n')
    ids, rows = read_attributes(path, columns={"id": "code", "parent": "of", "hidden": "off", "tags": "cut"})
    assert (ids, rows[0]["cut"]) == (["a"], ("x", "y"))
    assert read_attributes(path, "code", columns={"hidden": ""})[0] == ["a", "b", "c"]


PERSONAL = {
    "E-Mail": ["a@example.com", None],
    "login": ["a@example.com", "b@example.com"],
    "billing_phone": [2025550101, 2025550102],
    "other": ["+44 20 7946 0001", "(202) 555-0102"],
    "Address Line 1": ["The Old Mill", "Flat 2"],
    "where": ["12 Example Road, Leeds", "3 Sample Way"],
    "shippingAddress": [{"street": "Beispielweg 1", "city": "Ulm"}, None],
}


@pytest.mark.parametrize("subject", ["items", "users"])
def test_contact_details_are_no_attributes_unless_asked_for(subject):
    harmless = {
        "email_opt_in": ["yes", "no"],
        "phone": ["iOS", "Android"],
        "tags": ["vip, c@example.com", "new"],
    }
    frame = pd.DataFrame({"id": [1, 2], **PERSONAL, **harmless})
    rows = read_attributes(frame, subject=subject)[1]
    assert rows[0] == {"shippingAddress.city": "Ulm", "email_opt_in": "yes", "phone": "iOS", "tags": ("vip",)}
    asked = read_attributes(frame, categorical="billing_phone", columns={"keep": "login"}, subject=subject)[1]
    assert (asked[0]["login"], asked[0]["billing_phone"]) == ("a@example.com", "2025550101")


def test_titles_and_codes_that_look_personal_stay():
    assert column("title", ["10 Example Street"]) == ["10 Example Street"]
    assert column("mpn", ["202-555-0101"]) == ["202-555-0101"]


def test_a_frame_that_is_added_is_read_as_a_catalogue():
    shop = Recommender(seed=0)
    shop.add_items(
        pd.DataFrame({"product_id": [1, 2], "user_id": [8, 9], "draft": [0, 1], "body": "a " * 900})
    )
    assert shop.items == [1]
