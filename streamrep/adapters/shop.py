"""A generated grocery shop: its items, customers and past orders, and visitors who click and buy.

A visitor looks at place p of a slate with probability `EXAMINATION`^p, and then clicks with a chance whose
logit adds up the item's quality, their taste for its kind, flavour and brand, the hour and the device. A
click becomes a purchase with a chance that belongs to the item. Country and age predict a part of a taste.

The past year's orders also have trends, order and repeats. Each item has a few weeks in which it is in
fashion, a drink is often followed by something to eat of the same flavour, and staples are bought again.
"""

import csv
import os
from collections.abc import Iterable, Sequence
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from streamrep.core.errors import InputError
from streamrep.core.types import Vector

#: What each kind of reward is worth, for `Recommender(rewards=...)`.
REWARDS = {"click": 1.0, "purchase": 5.0}
EXAMINATION = 0.8

#: Each kind's usual price, and the hour at which it is most wanted.
_KINDS = {
    "tea": (5.0, 16),
    "coffee": (9.0, 8),
    "jam": (4.0, 8),
    "muesli": (5.0, 7),
    "biscuits": (3.0, 16),
    "chocolate": (4.0, 21),
    "syrup": (7.0, 12),
    "liqueur": (18.0, 21),
}
_FLAVOURS = ("Almond", "Cherry", "Ginger", "Hazelnut", "Lemon", "Mint", "Orange", "Vanilla")
_STYLES = ("Classic", "Dark", "Light", "Smoked", "Spiced", "Wild")
_BRANDS = ("Alder", "Birch", "Cedar", "Elm", "Larch", "Rowan")
_TAGS = ("fair-trade", "gift", "organic", "vegan")
#: The kind that is often bought next, in the same visit; and the kinds that are used up.
_FOLLOWS = {"tea": "biscuits", "coffee": "chocolate", "muesli": "syrup"}
_STAPLES = ("tea", "coffee", "muesli")
#: How much a logit rises at the height of a fashion, and for a staple that the customer has had.
_FASHION, _HABIT = 1.5, 2.0
_COUNTRIES = ("DE", "FR", "GB", "IT")
_ITEMS, _USERS, _ORDERS = 240, 500, 6_000
_ANONYMOUS_SHARE = 0.15
_NEW_YEAR_2025, _DAY = 1_735_689_600, 86_400


class Visit(NamedTuple):
    #: None for a visitor who has not signed in.
    user: str | None
    #: "device" and "hour".
    context: dict[str, Any]


class Order(NamedTuple):
    user: str
    item: str
    time: int


class SampleShop:
    """The same seed gives the same shop and the same visits. A fifth of the customers have no order yet.

    Attributes:
        items: By id: title, kind, brand, price, stock and tags.
        users: By id: country and age.
        orders: A year's purchases, oldest first.

    >>> world = SampleShop(seed=0)
    >>> visit = world.visit()
    >>> len(world.respond(visit, ["p001", "p002"]))
    2
    """

    def __init__(self, seed: int = 0) -> None:
        making, self._visits, self._responses = np.random.default_rng(seed).spawn(3)
        self._make_items(making)
        self._make_users(making)
        self.orders = self._make_orders(making)
        self._shifts = making

    def visit(self) -> Visit:
        """The next visitor. The visits do not depend on what earlier visitors were shown."""
        rng = self._visits
        user = self._user_ids[rng.choice(_USERS, p=self._activity)]
        context = {"device": "phone" if rng.random() < 0.6 else "desk", "hour": int(rng.integers(6, 24))}
        return Visit(None if rng.random() < _ANONYMOUS_SHARE else user, context)

    def respond(self, visit: Visit, slate: Sequence[Any]) -> list[list[str]]:
        """The kinds of reward that each item of a slate earns: none, a click, or a click and a purchase."""
        clicks, purchases = self._chances(visit, slate)
        draws = self._responses.random(len(slate))
        return [list(REWARDS)[:count] for count in (draws < clicks).astype(int) + (draws < purchases)]

    def worth(self, visit: Visit, slate: Sequence[Any]) -> float:
        """What the slate earns on average, at the worths in `REWARDS`."""
        clicks, purchases = self._chances(visit, slate)
        return float(REWARDS["click"] * clicks.sum() + REWARDS["purchase"] * purchases.sum())

    def shift(self) -> None:
        """Start a new season, in which every customer's taste and every item's quality are drawn again."""
        self._quality = self._shifts.normal(0, 0.5, _ITEMS)
        self._draw_tastes(self._shifts)

    def write(self, folder: str | os.PathLike[str]) -> None:
        """Write items.csv, users.csv and orders.csv into a folder, which is made if need be."""
        path = Path(folder)
        path.mkdir(parents=True, exist_ok=True)
        items = ({"item": item, **row, "tags": "|".join(row["tags"])} for item, row in self.items.items())
        _write(path / "items.csv", items)
        _write(path / "users.csv", ({"user": user, **row} for user, row in self.users.items()))
        _write(path / "orders.csv", (order._asdict() for order in self.orders))

    def _make_items(self, rng: np.random.Generator) -> None:
        recipes = list(product(_STYLES, _FLAVOURS, _KINDS))
        self.items: dict[str, dict[str, Any]] = {}
        traits = []
        for number, recipe in enumerate(rng.choice(len(recipes), _ITEMS, replace=False), 1):
            style, flavour, kind = recipes[recipe]
            brand = _BRANDS[rng.integers(len(_BRANDS))]
            self.items[f"p{number:03}"] = {
                "title": f"{style} {flavour.lower()} {kind}",
                "kind": kind,
                "brand": brand,
                "price": round(_KINDS[kind][0] * float(rng.lognormal(0, 0.35)), 1),
                "stock": int(rng.integers(1, 200)) if rng.random() < 0.9 else 0,
                "tags": [tag for tag in _TAGS if rng.random() < 0.3],
            }
            traits.append([trait in (kind, flavour, brand) for trait in (*_KINDS, *_FLAVOURS, *_BRANDS)])
        self._rows = {item: row for row, item in enumerate(self.items)}
        self._traits = np.array(traits, np.float64)
        self._hours = np.array([_KINDS[row["kind"]][1] for row in self.items.values()])
        self._dearness = np.log([row["price"] / 6 for row in self.items.values()])
        self._quality = rng.normal(0, 0.5, _ITEMS)
        self._peaks = rng.uniform(0, 400, _ITEMS)
        self._conversion = _logistic(rng.normal(-1.2, 0.7, _ITEMS) - 0.4 * self._dearness)

    def _make_users(self, rng: np.random.Generator) -> None:
        self._countries, self._ages = rng.integers(len(_COUNTRIES), size=_USERS), rng.integers(18, 80, _USERS)
        self._user_ids = [f"u{number:03}" for number in range(1, _USERS + 1)]
        self._user_rows = {user: row for row, user in enumerate(self._user_ids)}
        self.users: dict[str, dict[str, Any]] = {
            user: {"country": _COUNTRIES[country], "age": int(age)}
            for user, country, age in zip(self._user_ids, self._countries, self._ages, strict=True)
        }
        self._activity = rng.dirichlet(np.full(_USERS, 2.0))
        self._draw_tastes(rng)

    def _draw_tastes(self, rng: np.random.Generator) -> None:
        """A row for each customer, and a last one of zeros for every other visitor."""
        width = self._traits.shape[1]
        by_country = rng.normal(0, 0.4, (len(_COUNTRIES), width))[self._countries]
        by_age = np.outer((self._ages - 48) / 18, rng.normal(0, 0.25, width))
        own = rng.normal(0, 0.45, (_USERS, 4)) @ rng.normal(0, 0.7, (4, width))
        self._tastes = np.vstack([by_country + by_age + own, np.zeros(width)])

    def _make_orders(self, rng: np.random.Generator) -> list[Order]:
        regulars = _USERS * 4 // 5
        buyers = rng.choice(regulars, _ORDERS, p=self._activity[:regulars] / self._activity[:regulars].sum())
        appeal = self._tastes[buyers] @ self._traits.T + self._quality + np.log(self._conversion)
        times = np.sort(rng.choice(365 * _DAY, _ORDERS, replace=False))
        appeal += self._fashion(times[:, None] / _DAY) + rng.gumbel(size=appeal.shape)
        ids, kinds = list(self.items), np.array([row["kind"] for row in self.items.values()])
        flavours = self._traits[:, len(_KINDS) : len(_KINDS) + len(_FLAVOURS)]
        habits, orders = np.zeros((regulars, _ITEMS)), list[Order]()
        for buyer, appeals, time in zip(buyers, appeal, (_NEW_YEAR_2025 + times).tolist(), strict=True):
            row = int((appeals + habits[buyer]).argmax())
            habits[buyer, row] = _HABIT * (kinds[row] in _STAPLES)
            orders.append(Order(self._user_ids[buyer], ids[row], time))
            if kinds[row] in _FOLLOWS and rng.random() < 0.5:
                fitting = appeals + 10 * (flavours @ flavours[row]) + 100 * (kinds == _FOLLOWS[kinds[row]])
                orders.append(Order(self._user_ids[buyer], ids[int(fitting.argmax())], time + 60))
        self._quality += self._fashion(365)
        return sorted(orders, key=lambda order: order.time)[-_ORDERS:]

    def _fashion(self, day: Any) -> Vector:
        return np.asarray(_FASHION * np.exp(-(((day - self._peaks) / 20) ** 2)))

    def _chances(self, visit: Visit, slate: Sequence[Any]) -> tuple[Vector, Vector]:
        """Each place's chance of a click, and of a purchase."""
        if unknown := [item for item in slate if item not in self._rows]:
            raise InputError(f"the sample shop has no item {unknown[0]!r}")
        rows = [self._rows[item] for item in slate]
        taste = self._tastes[self._user_rows.get(visit.user or "", -1)]
        logits = -3.6 + self._quality[rows] + self._traits[rows] @ taste
        logits += 0.8 * np.cos((visit.context["hour"] - self._hours[rows]) * np.pi / 12)
        logits += (-0.5 if visit.context["device"] == "phone" else 0.5) * self._dearness[rows]
        clicks = EXAMINATION ** np.arange(len(rows)) * _logistic(logits)
        return clicks, clicks * self._conversion[rows]


def _logistic(logits: Vector) -> Vector:
    return np.reciprocal(1 + np.exp(-logits))  # type: ignore[no-any-return]


def _write(path: Path, rows: Iterable[dict[str, Any]]) -> None:
    listed = list(rows)
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, list(listed[0]), lineterminator="\n")
        writer.writeheader()
        writer.writerows(listed)
