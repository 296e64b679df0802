"""Each platform's sample, from examples/exports, gives the one shop that all of them describe.

Customer n buys three of the four products of their range, all but the nth. The kettle is only ever returned,
disliked or seen in a list, and the urn is a draft.
"""

import json
from pathlib import Path

import pandas as pd
import pytest
from slow import slow

from streamrep import Recommender
from streamrep.adapters.logs import replay
from streamrep.serving.bootstrap import Sources, open_folder
from streamrep.tables import read_attributes, read_history

EXPORTS = Path(__file__).parents[2] / "examples" / "exports"
TITLES = [
    "assam",
    "sencha",
    "oolong",
    "mint",
    "hammer",
    "chisel",
    "wrench",
    "pliers",
    "kite",
    "yoyo",
    "top",
    "drum",
]
NUMBERS = [str(100_001 + at) for at in range(12)]
CUSTOMERS = [str(number) for number in range(1, 13)]
EMAILS = [f"customer{number}@example.com" for number in CUSTOMERS]
#: The items, history and users, the ids of the twelve products, and those of the customers.
LAYOUTS = {
    "Shopify": ("shopify/products.csv", "shopify/orders.csv", "shopify/customers.csv", TITLES, EMAILS),
    "WooCommerce": ("woocommerce/products.csv", "orders.csv", None, NUMBERS, CUSTOMERS),
    "Merchant": ("merchant/feed.tsv", "orders.csv", None, [f"{x}0" for x in NUMBERS], CUSTOMERS),
    "Personalize": (
        *(f"personalize/{x}.csv" for x in ("items", "interactions", "users")),
        NUMBERS,
        CUSTOMERS,
    ),
    "Gorse": (*(f"gorse/{x}.jsonl" for x in ("items", "feedback", "users")), NUMBERS, CUSTOMERS),
    "Segment": (None, "segment/events.jsonl", None, NUMBERS, CUSTOMERS),
    "GA4": (None, "ga4/events.jsonl", None, NUMBERS, CUSTOMERS),
    "Online Retail": (None, "online-retail.xlsx", None, NUMBERS, CUSTOMERS),
}


@pytest.mark.parametrize("layout", LAYOUTS)
@slow
def test_a_service_begun_with_no_option_offers_each_customer_what_their_range_lacks(layout, tmp_path):
    *files, products, customers = LAYOUTS[layout]
    sources = Sources(*(name and EXPORTS / name for name in files))
    with open_folder(tmp_path / "shop", sources, {"seed": 0}) as journal:
        assert [journal.preview(user, 1, skip_seen=True)[0].item for user in customers] == products
        offered = [place.item for place in journal.preview(None, 20)]
        assert set(offered[:12]) == set(products)
        assert set(offered[12:]) <= {"kettle", "90001", "900010"}
    stored = b"".join(path.read_bytes() for path in (tmp_path / "shop").rglob("*") if path.is_file())
    assert not any(text in stored.lower() for text in (b"example street", b"202 555"))


def test_shopify_from_python_and_in_a_replay(tmp_path):
    products, orders = EXPORTS / "shopify/products.csv", EXPORTS / "shopify/orders.csv"
    shop = Recommender.from_table(products, seed=0)
    assert (shop.warm_start(orders), shop.items) == (37, [*TITLES, "kettle"])
    cheap = shop.preview(
        None, 9, where={"Tags": "Tea", "Variant Price": {"max": 6.5}, "Option1 Value": "Large"}
    )
    assert {place.item for place in cheap} == {"assam", "sencha"}

    report = replay(orders, items=products, policies=["catalogue"], save=tmp_path / "warm.state")
    assert (report.rows, report.users, report.items) == (36, 12, 12)
    assert report.skipped == {
        "cancelled or refunded lines": 24,
        "rows with no user, which only --save learns": 1,
        "hidden items that are not in the log": 1,
    }
    assert "item='Lineitem sku'" in report.files[0]
    saved = Recommender.load(tmp_path / "warm.state")
    assert (saved.agent.stats.rewards, sorted(saved.items)) == (37, sorted(shop.items))


def test_a_products_variants_are_merged():
    ids, rows = read_attributes(EXPORTS / "shopify/products.csv")
    assert ids == [*TITLES, "kettle"]
    assert rows[0] == {
        "Title": "Assam",
        "Body (HTML)": "A tea for every day | boxed, and ready to give & keep",
        "Vendor": "Larch",
        "Product Category": ("Home > Tea", "Home"),
        "Type": "Tea",
        "Tags": ("Tea", "Gift"),
        "Published": 1,
        "Option1 Name": "Size",
        "Option1 Value": ("Small", "Large"),
        "Variant SKU": ("100001A", "100001A-L"),
        "Variant Inventory Qty": 7,
        "Variant Price": 5.5,
        "Variant Barcode": "'0100001",
        "Gift Card": 0,
        "Status": "active",
    }
    ids, rows = read_attributes(EXPORTS / "woocommerce/products.csv")
    assert ids == [*NUMBERS, "90001"]
    wanted = {"Name": "Assam", "Regular price": 5.5, "Stock": 7, "Tags": ("Boxed, wrapped", "Gift")}
    assert rows[0].items() >= (wanted | {"Variant ID": ("1000010", "1000011")}).items()


def test_shopifys_newer_names_and_a_sorted_sheet_give_the_same_products():
    frame = pd.read_csv(EXPORTS / "shopify/products.csv", dtype=str)
    newer = {"Handle": "URL handle", "Published": "Published on online store", "Variant SKU": "SKU"}
    ids, rows = read_attributes(frame.rename(columns=newer | {"Variant Price": "Price"}).iloc[::-1])
    assert ids == ["kettle", *TITLES[::-1]]
    assert (rows[-1]["Title"], rows[-1]["Price"]) == ("Assam", 5.5)


def listed(history):
    kinds = [history.kinds[kind] for kind in history.kind]
    return sorted(
        zip(history.time, history.user, (history.items[x] for x in history.item), kinds, strict=True)
    )


@pytest.mark.parametrize("name", ["segment/events.jsonl", "ga4/events.jsonl"])
def test_nested_events_read_alike_in_every_container(name, tmp_path):
    import duckdb

    records = [json.loads(line) for line in (EXPORTS / name).read_text().splitlines()]
    frame = pd.DataFrame(records)
    duckdb.read_json(str(EXPORTS / name)).write_parquet(str(tmp_path / "structs.parquet"))
    frame.map(lambda x: json.dumps(x) if isinstance(x, dict | list) else x).to_csv(tmp_path / "cells.csv")
    (tmp_path / "array.json").write_text(json.dumps(records, indent=1))
    expected = listed(read_history(EXPORTS / name))
    assert len(expected) == 36
    for source in (frame, pd.json_normalize(records), *tmp_path.iterdir()):
        assert listed(read_history(source)) == expected


def test_gorses_older_exports(write):
    items = write(
        "item_id,is_hidden,categories,time_stamp,labels,description\r\n"
        'a,false,x|y,2020-01-01 00:00:00.000000001 +0000 UTC,"{""genre"":[""war""]}",One\r\n'
        "b,false,x,0001-01-01 00:00:00 +0000 UTC,null,\r\nc,true,,0001-01-01 00:00:00 +0000 UTC,null,\r\n"
    )
    first = {
        "categories": ("x", "y"),
        "time_stamp": 1_577_836_800,
        "labels.genre": ("war",),
        "description": "One",
    }
    assert read_attributes(items) == (
        ["a", "b"],
        [first | {"is_hidden": 0}, {"is_hidden": 0, "categories": ("x",)}],
    )
    unset = "feedback_type,user_id,item_id,time_stamp\nlike,1,a,0001-01-01 00:00:00 +0000 UTC\n"
    assert read_history(write(unset)).time is None
    assert (
        read_history(write(unset + "like,1,b,2020-01-01 08:00:00 +0800 CST\n")).time.tolist()
        == [1_577_836_800] * 2
    )
