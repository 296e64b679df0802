"""The lists of each page. docs/guides/lists.md explains them."""

import secrets
from typing import Any

from streamrep import Client, Recommendation

Lists = dict[str, list[Recommendation]]

IN_STOCK = {"stock": {"min": 1}}
ROW = {"k": 4, "where": IN_STOCK}
PLACEMENTS: dict[str, dict[str, Any]] = {
    "home": ROW | {"skip_liked": True},
    "again": ROW | {"strategy": "again"},
    "trending": ROW | {"strategy": "trending", "limit_per": {"kind": 2}},
    "new": ROW | {"strategy": "new"},
    "similar": ROW | {"strategy": "similar"},
    "also-bought": ROW,
    "basket": ROW,
    "category": {"k": 8},
    "search": {"k": 48, "boost": [{"where": {"stock": 0}, "by": 0.001}]},
    "email": ROW
    | {"skip_liked": True, "reward_timeout": 3 * 86_400, "boost": [{"where": {"tags": "gift"}, "by": 2}]},
}


def home(shop: Client, user: str) -> Lists:
    """The lists share a page, so no product is in two of them."""
    page = secrets.token_hex(8)
    names = {"For you": "home", "Buy again": "again", "Trending": "trending", "New in": "new"}
    return {title: shop.recommend(user, placement=name, page=page) for title, name in names.items()}


def product(shop: Client, user: str, item: str) -> Lists:
    page = secrets.token_hex(8)
    return {
        title: shop.recommend(user, placement=name, recent_items=[item], exclude=[item], page=page)
        for title, name in {"Similar products": "similar", "Customers also bought": "also-bought"}.items()
    }


def basket(shop: Client, user: str, items: list[str]) -> Lists:
    return {
        "Complete your order": shop.recommend(user, placement="basket", recent_items=items, exclude=items)
    }


def category(shop: Client, user: str, kind: str, page: str) -> Lists:
    """Asking again with the same page gives the next products."""
    slate = shop.recommend(user, placement="category", where=IN_STOCK | {"kind": kind}, page=page)
    return {kind.capitalize(): slate}


def search(shop: Client, user: str, matches: list[str]) -> Lists:
    return {"Results": shop.recommend(user, placement="search", eligible=matches)}


def email(shop: Client, user: str) -> Lists:
    return {"Picked for you this week": shop.recommend(user, placement="email")}
