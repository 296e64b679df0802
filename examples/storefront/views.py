"""The pages' HTML. Every value is escaped."""

import zlib
from html import escape
from urllib.parse import quote

from lists import Lists

#: A row of examples/shop/items.csv.
Product = dict[str, str]


def layout(content: str, user: str, in_basket: int, products: dict[str, Product]) -> str:
    kinds = sorted({each["kind"] for each in products.values()})
    links = "".join(f'<a href="/category/{quote(kind)}">{escape(kind.capitalize())}</a>' for kind in kinds)
    account = (
        "".join(_button(f"/sign-in/{name}", f"Sign in as {name}") for name in ("u001", "u002"))
        if user.startswith("guest-")
        else _button("/sign-out", "Sign out")
    )
    return f"""<!doctype html>
<html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">
<title>The sample shop</title><link rel="icon" href="data:,"><link rel="stylesheet" href="/style.css">
<header><a href="/"><b>The sample shop</b></a>
<form action="/search"><input name="q" aria-label="Search" placeholder="Search"></form>
<a href="/basket">Basket ({in_basket})</a><a href="/email">E-mail</a>
<div><span>You are {escape(user)}</span>{account}</div></header>
<nav>{links}</nav><main>{content}</main></html>"""


def sections(shown: Lists, products: dict[str, Product]) -> str:
    """Each link carries its place's id, so that the click is credited to that place."""
    return "".join(
        f'<section aria-label="{escape(title)}"><h2>{escape(title)}</h2><ul>'
        + "".join(_card(products[str(place.item)], place.id) for place in slate)
        + "</ul></section>"
        for title, slate in shown.items()
        if slate
    )


def details(product: Product) -> str:
    buy = (
        _button(f"/basket/{quote(product['item'])}", "Add to basket") if int(product["stock"]) else "Sold out"
    )
    return f"<h1>{escape(product['title'])}</h1><p>{_about(product)}</p>{buy}"


def basket(products: list[Product]) -> str:
    lines = "".join(f"<li>{escape(each['title'])}</li>" for each in products)
    return "<h1>Your basket</h1>" + (
        f"<ol>{lines}</ol>{_button('/checkout', 'Buy')}" if lines else "It is empty."
    )


def searched(words: str, count: int) -> str:
    return f"<h1>{count} found for “{escape(words)}”</h1>"


def more(listing: str) -> str:
    return f'<a href="?listing={quote(listing)}">Next page</a>'


def _card(product: Product, shown: int) -> str:
    hue = zlib.crc32(product["kind"].encode()) % 360
    return (
        f'<li style="--hue: {hue}"><a href="/product/{quote(product["item"])}?shown={shown}">'
        f"<b>{escape(product['title'])}</b><small>{_about(product)}</small></a></li>"
    )


def _about(product: Product) -> str:
    return f"{escape(product['brand'])} · £{float(product['price']):.2f}"


def _button(path: str, label: str) -> str:
    return f'<form method="post" action="{path}"><button>{label}</button></form>'
