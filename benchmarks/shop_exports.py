"""One invented shop in the layout of each platform: python benchmarks/shop_exports.py examples/exports

Products come in ranges of four. Each customer buys three of one range. Every customer also meets the kettle
in a way that shows no liking: they return it, dislike it, or only see it in a list. The urn is a draft.
"""

import csv
import json
import sys
from collections.abc import Callable, Iterable, Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, NamedTuple

RANGES = {
    "Tea": "Assam Sencha Oolong Mint",
    "Tool": "Hammer Chisel Wrench Pliers",
    "Toy": "Kite Yoyo Top Drum",
}
START, DAY = 1_741_910_400, 86_400
STREET, PHONE = "{} Example Street", "+1 202 555 {:04}"


class Product(NamedTuple):
    number: int
    title: str
    range: str
    price: float

    @property
    def handle(self) -> str:
        return self.title.lower().replace(" ", "-")

    @property
    def sku(self) -> str:
        return f"{self.number}A"

    @property
    def about(self) -> str:
        return f"A {self.range.lower()} for every day | boxed, and ready to give"


KETTLE, URN = Product(90001, "Kettle", "Home", 1_250.0), Product(90002, "Urn", "Home", 80.0)


class Shop(NamedTuple):
    """`size` times 12 products, and as many customers."""

    size: int = 1

    def product(self, at: int) -> Product:
        name, titles = list(RANGES.items())[at // 4 % 3]
        title = titles.split()[at % 4] + (f" {at // 12}" if at >= 12 else "")
        return Product(100_001 + at, title, name, 5.5 + at % 12)

    def products(self) -> Iterator[Product]:
        yield from map(self.product, range(12 * self.size))
        yield from (KETTLE, URN)

    def orders(self) -> Iterator[tuple[int, int, list[Product]]]:
        """Each customer's number, from 1, the time of their order, and what they keep."""
        for at in range(12 * self.size):
            first = at // 4 * 4
            kept = [self.product(other) for other in range(first, first + 4) if other != at]
            yield at + 1, START + at % 300 * DAY + at // 300 * 60 + 36_000, kept


def header(names: str) -> list[str]:
    return names.split(",")


def moment(seconds: int, spelling: str = "%Y-%m-%dT%H:%M:%SZ") -> str:
    return datetime.fromtimestamp(seconds, UTC).strftime(spelling)


def shopify_products(shop: Shop) -> Iterator[Any]:
    yield header(
        "Handle,Title,Body (HTML),Vendor,Product Category,Type,Tags,Published,Option1 Name,Option1 Value,"
        "Variant SKU,Variant Inventory Qty,Variant Inventory Policy,Variant Price,Variant Compare At Price,"
        "Variant Taxable,Variant Barcode,Image Src,Image Position,Gift Card,Cost per item,Status"
    )
    for one in shop.products():
        image, sku = f"https://example.com/{one.handle}.jpg", "" if one.range == "Toy" else one.sku
        about = [one.title, f"<p>{one.about} &amp; keep</p>", "Larch", f"Home > {one.range}", one.range]
        sale = ["deny", one.price, "", "true", f"'0{one.number}", image, 1, "false", 2]
        status = "draft" if one == URN else "active"
        yield one.handle, *about, f"{one.range}, Gift", "true", "Size", "Small", sku, 3, *sale, status
        yield (
            one.handle,
            *[""] * 8,
            "Large",
            sku and f"{sku}-L",
            4,
            "deny",
            one.price + 2,
            "",
            "true",
            *[""] * 6,
        )
        yield one.handle, *[""] * 16, image, 2, "", "", ""


def shopify_orders(shop: Shop) -> Iterator[Any]:
    yield header(
        "Name,Email,Financial Status,Paid at,Accepts Marketing,Currency,Total,Created at,Lineitem quantity,"
        "Lineitem name,Lineitem price,Lineitem sku,Billing Name,Billing Street,Billing Phone,Cancelled at,"
        "Refunded Amount,Id"
    )
    for who, time, kept in shop.orders():
        when, email = moment(time, "%Y-%m-%d %H:%M:%S -0500"), f"customer{who}@example.com"
        person = f"Customer {who}", STREET.format(who), PHONE.format(who)
        undone = ("refunded", "") if who % 2 else ("pending", when)
        for name, (status, cancelled), basket in [
            (2 * who, ("paid", ""), kept),
            (2 * who + 1, undone, [KETTLE] * 2),
        ]:
            for at, one in enumerate(basket):
                sku = "" if one.range == "Toy" else f"{one.sku}-L"
                line = when, 1, f"{one.title} - Large", one.price + 2, sku
                order = (status, when, "no", "USD", 30), (*person, cancelled, 0, 5_000_000 + name)
                head, tail = ([""] * 5, [""] * 6) if at else order
                yield f"#{1000 + name}", email, *head, *line, *tail
    yield (
        "#1001",
        "",
        "paid",
        "",
        "no",
        "USD",
        7.5,
        moment(START),
        1,
        "Assam - Small",
        5.5,
        "100001A",
        *[""] * 6,
    )


def shopify_customers(shop: Shop) -> Iterator[Any]:
    yield header(
        "Customer ID,First Name,Last Name,Email,Accepts Email Marketing,Default Address Address1,"
        "Default Address Country Code,Phone,Total Orders,Note,Tags"
    )
    for who, _, _ in shop.orders():
        note = f"Ring {PHONE.format(who)} before delivering the parcel to the door" if who == 1 else ""
        contact = f"customer{who}@example.com", "no", STREET.format(who), "US", "'" + PHONE.format(who)
        yield f"'{7_000 + who}", "Customer", who, *contact, 2, note, "newsletter"


def woocommerce_products(shop: Shop) -> Iterator[Any]:
    yield header(
        "ID,Type,SKU,Name,Published,Visibility in catalog,Short description,Tax status,In stock?,Stock,"
        "Backorders allowed?,Regular price,Categories,Tags,Images,Parent,Attribute 1 name,"
        "Attribute 1 value(s)"
    )
    for one in shop.products():
        state = (
            ("'-1" if one == URN else 1),
            "visible",
            one.about,
            "taxable",
            1,
            7,
            "notify" if one == KETTLE else 0,
        )
        listed = (
            f"Home > {one.range}, Gifts",
            "Boxed\\, wrapped, Gift",
            f"https://example.com/{one.handle}.jpg",
        )
        yield one.number, "variable", one.sku, one.title, *state, "", *listed, "", "Size", "Small, Large"
        for step, size in enumerate(("Small", "Large")):
            own = (
                10 * one.number + step,
                "variation",
                "",
                f"{one.title} - {size}",
                1,
                "visible",
                "",
                "taxable",
            )
            parent = f"id:{one.number}" if step else one.sku
            yield *own, 1, "parent", 0, one.price + 2 * step, "", "", "", parent, "Size", size


def plain_orders(shop: Shop) -> Iterator[Any]:
    """Its ids are those of the WooCommerce variations and of the Merchant feed."""
    yield "order_id", "customer_id", "product_id", "quantity", "order_date"
    for who, time, kept in shop.orders():
        for one in (*kept, KETTLE):
            yield 2 * who, who, 10 * one.number, 2, moment(time, "%Y-%m-%d")
        for one, quantity in ((KETTLE, -2), (kept[0], -1)):
            yield 2 * who + 1, who, 10 * one.number, quantity, moment(time + DAY, "%Y-%m-%d")


def merchant_feed(shop: Shop) -> Iterator[Any]:
    yield header(
        "id,title,description,link,availability,price,google_product_category,product_type,brand,pause"
    )
    for one in shop.products():
        offer = f"https://example.com/{one.handle}", "in_stock", f"{one.price:.2f} USD"
        category = "Home & Garden > Decor" if one == KETTLE else 536
        yield (
            10 * one.number,
            one.title,
            one.about,
            *offer,
            category,
            one.range,
            "Larch",
            "all" * (one == URN),
        )


def personalize_items(shop: Shop) -> Iterator[Any]:
    yield "ITEM_ID", "PRICE", "CATEGORY_L1", "GENRES", "CREATION_TIMESTAMP", "DESCRIPTION"
    for one in (one for one in shop.products() if one != URN):
        yield one.number, one.price, one.range, f"{one.range}|Gift", START - DAY, one.about


def personalize_users(shop: Shop) -> Iterator[Any]:
    yield "USER_ID", "AGE", "MEMBERSHIP_STATUS"
    yield from ((who, 20 + who % 50, "Frequent") for who, _, _ in shop.orders())


def personalize_interactions(shop: Shop) -> Iterator[Any]:
    yield "USER_ID", "ITEM_ID", "TIMESTAMP", "EVENT_TYPE", "EVENT_VALUE", "IMPRESSION"
    for who, time, kept in shop.orders():
        for one in kept:
            yield who, one.number, time, "View", "", f"{one.number}|{KETTLE.number}"
            yield who, one.number, time + 60, "Purchase", one.price, ""


def gorse_items(shop: Shop) -> Iterator[Any]:
    for one in shop.products():
        labels = {
            "topics": [one.range, "gift"],
            "embedding": [0.5 if one.range == name else 0.1 for name in RANGES],
        }
        item = {"ItemId": str(one.number), "IsHidden": one == URN, "Categories": [one.range]}
        yield item | {"Timestamp": "0001-01-01T00:00:00Z", "Labels": labels, "Comment": one.title}


def gorse_users(shop: Shop) -> Iterator[Any]:
    yield from ({"UserId": str(who), "Labels": ["member"], "Comment": ""} for who, _, _ in shop.orders())


def gorse_feedback(shop: Shop) -> Iterator[Any]:
    for who, time, kept in shop.orders():
        for kind, one in [("dislike", KETTLE), *((kind, one) for one in kept for kind in ("read", "like"))]:
            key = {"FeedbackType": kind, "UserId": str(who), "ItemId": str(one.number)}
            yield key | {"Value": 0, "Timestamp": moment(time), "Comment": ""}


def segment_events(shop: Shop) -> Iterator[Any]:
    def lines(*products: Product) -> list[Any]:
        return [{"product_id": str(one.number), "price": one.price, "quantity": 1} for one in products]

    for who, time, kept in shop.orders():
        visit = {"anonymousId": f"browser-{who}", "timestamp": moment(time), "context": {"ip": "192.0.2.1"}}
        yield visit | {
            "type": "identify",
            "userId": str(who),
            "traits": {"email": f"customer{who}@example.com"},
        }
        for user, event, properties in [
            (None, "Product List Viewed", {"products": lines(KETTLE)}),
            (None, "Product Viewed", lines(kept[0])[0]),
            (str(who), "Order Completed", {"order_id": f"o{who}", "products": lines(*kept[1:])}),
            (str(who), "Order Completed", {"order_id": f"r{who}", "products": lines(KETTLE)}),
            (str(who), "Order Refunded", {"order_id": f"r{who}"}),
        ]:
            yield visit | {"type": "track", "userId": user, "event": event, "properties": properties}


def ga4_events(shop: Shop) -> Iterator[Any]:
    """BigQuery writes integers as strings, and leaves out what is null."""
    for who, time, kept in shop.orders():
        events = [("page_view", []), ("view_item_list", [KETTLE]), ("view_item", kept[:1])]
        events += [("purchase", [*kept[1:], KETTLE]), ("refund", [KETTLE])]
        for step, (name, products) in enumerate(events):
            yield {
                "event_date": moment(time, "%Y%m%d"),
                "event_timestamp": str((time + step) * 10**6),
                "event_name": name,
                "event_params": [{"key": "ga_session_id", "value": {"int_value": str(time)}}],
                **({"user_id": str(who)} if step > 2 else {}),
                "user_pseudo_id": f"{who}.{time}",
                "device": {"category": "mobile"},
                "ecommerce": {"transaction_id": f"T{who}" if step > 2 else "(not set)"},
                "items": [
                    {"item_id": str(x.number), "item_name": x.title, "quantity": "1"} for x in products
                ],
            }


def online_retail(shop: Shop) -> Iterator[Any]:
    yield header("InvoiceNo,StockCode,Description,Quantity,InvoiceDate,UnitPrice,CustomerID,Country")
    for who, time, kept in shop.orders():
        bought, returned = (datetime.fromtimestamp(x, UTC).replace(tzinfo=None) for x in (time, time + DAY))
        for one in (*kept, KETTLE):
            yield 500_000 + who, one.number, one.title.upper(), 6, bought, one.price, who, "France"
        yield 500_000 + who, "POST", "POSTAGE", 1, bought, 18, who, "France"
        yield f"C{700_000 + who}", KETTLE.number, "KETTLE", -6, returned, KETTLE.price, who, "France"
    yield 500_000, 100_001, "ASSAM", 1, bought, 5.5, None, "France"


FILES: dict[str, Callable[[Shop], Iterable[Any]]] = {
    "shopify/products.csv": shopify_products,
    "shopify/orders.csv": shopify_orders,
    "shopify/customers.csv": shopify_customers,
    "woocommerce/products.csv": woocommerce_products,
    "merchant/feed.tsv": merchant_feed,
    "orders.csv": plain_orders,
    "personalize/items.csv": personalize_items,
    "personalize/users.csv": personalize_users,
    "personalize/interactions.csv": personalize_interactions,
    "gorse/items.jsonl": gorse_items,
    "gorse/users.jsonl": gorse_users,
    "gorse/feedback.jsonl": gorse_feedback,
    "segment/events.jsonl": segment_events,
    "ga4/events.jsonl": ga4_events,
    "online-retail.xlsx": online_retail,
}


def write(path: Path, rows: Iterable[Any]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix == ".xlsx":
        import xlsxwriter

        with xlsxwriter.Workbook(path, {"default_date_format": "m/d/yyyy h:mm"}) as book:
            book.set_properties({"created": datetime.fromtimestamp(START, UTC)})
            sheet = book.add_worksheet("Online Retail")
            for number, row in enumerate(rows):
                sheet.write_row(number, 0, row)
        return
    with path.open("w", encoding="utf-8", newline="") as file:
        if path.suffix == ".jsonl":
            file.writelines(json.dumps(row, separators=(",", ":")) + "\n" for row in rows)
        else:
            csv.writer(file, delimiter="\t" if path.suffix == ".tsv" else ",", lineterminator="\n").writerows(
                rows
            )


if __name__ == "__main__":
    for name, rows_of in FILES.items():
        write(Path(sys.argv[1], name), rows_of(Shop()))
