"""When two spellings are the same name, and the names that columns usually go by.

All that the reader knows of the layouts of Shopify, WooCommerce, Google Merchant, Amazon Personalize, Gorse,
Segment and GA4 is in the tables here and in kinds.py. To know another layout, add its names.
"""

import re
from functools import lru_cache

from streamrep.core.text import fold


def _tiers(text: str) -> tuple[tuple[str, ...], ...]:
    return tuple(tuple(tier.split()) for tier in text.split(";"))


_OTHER_IDS = "video_id article_id content_id track_id song_id course_id listing_id asin isbn"
#: For each role of a log, its names in order of preference. A semicolon ends a tier of equally good ones.
NAMES = {
    "user": _tiers(
        "user user_id; customer_id; customer; member_id buyer_id shopper_id account_id customer_number; "
        "username; visitor_id; email customer_email user_email buyer_email; billing_email; email_address; "
        "user_pseudo_id; anonymous_id; client_id; session_id session"
    ),
    "item": _tiers(
        "item item_id movie_id; product_id; sku; product; book_id; lineitem_sku; stock_code; "
        f"product_sku item_sku variant_sku; product_code item_code; variant_id; action {_OTHER_IDS}"
    ),
    "reward": _tiers("reward rating click"),
    "propensity": _tiers("propensity propensity_score probability"),
    "time": _tiers(
        "timestamp time; date datetime; event_timestamp event_time; order_date invoice_date purchase_date "
        "transaction_date; ordered_at purchased_at occurred_at; created_at date_created; original_timestamp; "
        "sent_at; received_at; event_date"
    ),
    "kind": _tiers(
        "kind event event_type; event_name feedback_type interaction_type action_type behavior_type"
    ),
    "position": _tiers("position"),
    "visitor": _tiers("user_pseudo_id; anonymous_id; visitor_id"),
    "title": _tiers("lineitem_name; item_name product_name product_title"),
    "order": _tiers("order_id; order_number order_no; invoice invoice_no invoice_number; transaction_id"),
    "quantity": _tiers("quantity qty; lineitem_quantity item_quantity quantity_ordered order_quantity units"),
    "returned": _tiers("returned_quantity quantity_returned refunded_quantity quantity_refunded"),
    "amount": _tiers("line_total; amount; revenue; sales; total; total_price; unit_price; price"),
    "value": _tiers("event_value; value; properties.rating"),
    "description": _tiers("description"),
}
#: Names that have a role only beside a column of another name.
NAMES_BESIDE = {"order": {"name": ("lineitem_name", "lineitem_sku"), "order": NAMES["quantity"][0]}}
#: Names of a column of kinds of event, if its cells are usual kinds.
LOOSE_KINDS = ("action", "type", "feedback", "interaction", "activity", "behavior", "transaction_type")
#: Columns that may say that an order was undone, on just one of its lines; and those that say so of one line.
ORDER_STATUS = ("financial_status", "order_status", "payment_status", "cancelled_at", "canceled_at")
LINE_STATUS = (
    *("status", "line_status", "returned", "is_returned", "is_return", "returned_at", "return_date"),
    *("refunded", "is_refunded", "cancelled", "canceled", "is_cancelled", "is_canceled"),
)
#: The objects and lists in which an event keeps its own products, as opposed to those shown beside them.
CONTAINERS = ("properties", "products", "product", "items", "item", "line_items", "lines", "ecommerce")

#: The names of the ids' column in a table of attributes.
HANDLES = ("handle", "url_handle")
KEYS = {
    "items": _tiers(
        "item item_id movie_id; product_id; id g:id; handle url_handle; sku; product; book_id; stock_code; "
        f"product_code item_code; action {_OTHER_IDS}; product_sku item_sku variant_sku; variant_id"
    ),
    "users": (*NAMES["user"][:2], ("id",), *NAMES["user"][2:-1]),
}
#: The attribute that lists the ids of the variants that were merged into an item.
VARIANT_IDS = "Variant ID"

YES, NO = ("1", "true", "yes", "y"), ("0", "false", "no", "n")
_UNLISTED = ("draft", "archived", "unlisted", "hidden", "private", "inactive", "disabled", "deleted", "trash")
#: The cells that keep an item off offer, by their column. WooCommerce's -1 is a draft, and its 2 is pending.
HIDING = {
    name: cells
    for names, cells in [
        ("published is_published published_on_online_store", (*NO, "-1", "2")),
        ("visible is_visible active is_active enabled is_enabled", NO),
        ("hidden is_hidden draft is_draft archived is_archived deleted is_deleted", YES),
        ("status post_status product_status visibility visibility_in_catalog", _UNLISTED),
        ("pause", ("all",)),
    ]
    for name in names.split()
}

#: What an attribute's name tells of it. Each pattern matches the whole of a `plain` name.
_PATTERNS = {
    "label": "title|name|label|itemname|productname|producttitle",
    "text": r"(short|long|product|item)?description|body(\(?html\)?)?|comment|summary|overview|synopsis",
    "tags": r"(product)?(tags?|categories)|labels|keywords|genres|collections|topics|attribute\d+value.*",
    "category": ".*(category|type|brand|vendor|author|authors|manufacturer|publisher)",
    # Never numbers, however they look.
    "code": r"(variant|product|item)?(sku|barcode)|gtin.*|ean|upc|isbn\d*|mpn|itemgroupid"
    r"|option\d+value",
    # Numbers in some rows and words in others.
    "mixed": r"size|instock\??|meta:.*|.*metafields.*|.*customlabel\d|.*productcategory|.*(zip|postcode)"
    r"|attribute\d+default",
    # What a history may call an item by, in place of its id.
    "identifier": r"(variant|product|item)?(sku|barcode|id|code)|gtin.*|ean|upc|isbn\d*|(url)?handle",
    "price": ".*price.*",
    "stock": r"stock|.*(qty|quantity)|inventory",
    "settings": r"(variant)?(inventory(tracker|policy)|fulfillmentservice|requiresshipping|taxable|taxcode)"
    r"|(variant)?weightunit(fordisplay)?|chargetax|continuesellingwhenoutofstock|costperitem|costofgoodssold"
    r"|image(position|alttext)|seo(title|description)|option\d+linkedto|tax(status|class)|lowstockamount"
    r"|backordersallowed\?|soldindividually\?|allowcustomerreviews\?|purchasenote|buttontext|upsells"
    r"|crosssells|groupedproducts|download(limit|expirydays|\d+.*)|attribute\d+(visible|global)",
}


@lru_cache(maxsize=4_096)
def plain(name: str) -> str:
    """A header name, without what does not tell names apart. `items[].id` is `items.id`."""
    return fold(re.sub(r"[\s_\ufeff\u200b-]|\[\*?\]", "", name))


def words(name: str) -> str:
    """A name in lower case, with one space between its words.

    >>> words("context.billingAddress1"), words("ADD_TO_CART")
    ('context billing address 1', 'add to cart')
    """
    parted = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[^\W\d])(?=\d)", " ", name)
    return " ".join(re.findall(r"[^\W_]+", fold(parted)))


def is_among(name: str, names: tuple[str, ...]) -> bool:
    return plain(name) in map(plain, names)


def is_named_as(name: str, what: str) -> bool:
    """Whether an attribute, or a nested one's last part, has a usual name of `what`, such as "tags"."""
    return any(re.fullmatch(_PATTERNS[what], plain(part)) for part in (name, name.rpartition(".")[2]))


def is_index(name: str) -> bool:
    """Whether a column is the row numbers that a data frame was saved with."""
    return plain(name) in ("", "unnamed:0", "indexlevel0")


def is_label(name: str) -> bool:
    """Whether a column is what people call the item, and so says nothing that relates it to another."""
    return re.fullmatch(_PATTERNS["label"], plain(name)) is not None
