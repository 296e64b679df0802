"""The calls that change what a recommender offers."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated, Any, Literal, TypeAlias

from pydantic import Field
from pydantic_core import to_json

from streamrep.core.errors import InputError
from streamrep.core.ids import Id, as_id, as_ids
from streamrep.core.json_rows import listed, unlisted
from streamrep.core.types import SparseRows
from streamrep.recommender import requests
from streamrep.recommender.catalogue import descriptions
from streamrep.recommender.catalogue.feature_rows import check_features, is_frame, split, width
from streamrep.recommender.catalogue.named_values import MAX_NAMES, Values, as_values
from streamrep.recommender.default_state import CatalogueState
from streamrep.recommender.state import NEEDS_CATALOGUE
from streamrep.serving.commands.base import Command, Issued, Outcome, Query, Request, Target
from streamrep.serving.commands.fields import Many, Named, Rows, Sparse, matrix
from streamrep.serving.commands.sizes import EMBEDDED, PART, check_size, size_of, spans
from streamrep.storage.decision_log import Record

if TYPE_CHECKING:
    Items: TypeAlias = Any
    Features: TypeAlias = Any
else:
    Items = Many[Id] | dict[str, Named | Many[float] | None]
    Features = Annotated[Rows | Many[Named | None], Field(union_mode="left_to_right")]


class _Described(Request):
    items: Items
    features: Features | None = None
    expires: float | str | None = None

    def check(self, target: Target) -> Record:
        shop, items, features = target.shop, self.items, self.features
        if shop and features is None and is_frame(items):
            from streamrep.tables.attributes import read_added

            items, features = read_added(items, shop.text)
        ids, features = split(items, features)
        if isinstance(features, list) and features and isinstance(features[0], Sparse):
            features = matrix(features, _width(target), "features")
        elif features is not None and descriptions.is_named(features) and (shop or not is_frame(features)):
            features = _named(shop, ids, descriptions.records(features) if is_frame(features) else features)
            return self._exact(ids, features)
        if features is not None:
            features = check_features(ids, features, width(ids, features) if shop else target.agent.dim)
        return self._exact(ids, features)

    def in_parts(self, embeds: bool) -> Sequence[Request]:
        """Every part is checked before the first is applied."""
        named = isinstance(self.items, dict)
        ids, rows = list(self.items), list(self.items.values()) if named else self.features
        if named and self.features is not None:
            raise InputError("features: the items are a mapping, which holds the features already")
        if rows is not None and len(rows) != len(ids):
            raise InputError(f"features has {len(rows):,} rows for {len(ids):,} items")
        sizes = [4 + size_of(row) + EMBEDDED * embeds for row in rows] if rows else [2.0] * len(ids)
        check_size("one of the items", max(sizes, default=0))
        if len(cuts := list(spans(sizes))) < 2:
            return [self]
        if len(set(map(str, ids))) < len(ids):
            raise InputError("items holds the same id twice")
        parts = [
            self.part(number, cut is cuts[-1], items=ids[cut], features=rows and rows[cut])
            for number, cut in enumerate(cuts)
        ]
        together = [self.model_copy(update=sample) for sample in _samples(ids, rows or [])]
        checks = [CheckItems.of(**part.given(), key=self.key) for part in [*parts, *together]]
        return [*checks, *parts] if isinstance(self, Command) else checks

    def _exact(self, ids: list[Id], features: Any) -> Record:
        expires = None if self.expires is None else requests.as_time(self.expires, "expires")
        return {"items": ids, "features": features} | ({} if expires is None else {"expires": expires})


class AddItems(_Described, Command):
    """Put items on offer, or describe known ones anew.

    `items` is an object from each id to its attributes, or a list of ids, to which `features` may give
    attributes or rows of numbers. They retire at `expires`, in Unix seconds or as an ISO date.
    """

    type: Literal["add_items"] = "add_items"

    def apply(self, target: Target) -> Outcome:
        target.recommender.add_items(**self.arguments())
        rows = self.features
        if rows is None or isinstance(rows, list):
            return Outcome()
        line = self.line() | {"features": to_json(listed(rows))}
        if isinstance(rows, SparseRows) and target.shop:
            line["width"] = rows.dim  # which also tells sparse rows from attributes
        return Outcome(lines=[line])

    def redo(self, target: Target, call: list[Record]) -> Sequence[Issued]:
        arguments = self.arguments()
        if self.features and (not target.shop or "width" in call[0]):
            arguments["features"] = unlisted(self.features, call[0].get("width") or target.agent.dim)
        target.recommender.add_items(**arguments)
        return ()


class CheckItems(_Described, Query):
    """Refuse what `add_items` would, and change nothing."""

    type: Literal["check_items"] = "check_items"

    def ask(self, target: Target) -> tuple[()]:
        if (shop := target.shop) is not None and isinstance(rows := self.features, list):
            shop.catalogue.check(self.items, shop.catalogue.attributes.conform(rows, self.items))
        return ()


class UpdateItem(Command):
    """Change some of an item's attributes, such as its stock. A null removes one."""

    type: Literal["update_item"] = "update_item"
    item: Id
    attributes: Named

    def check(self, target: Target) -> Record:
        item = as_id(self.item, "item")
        (values,) = _named(target.shop, [item], [self.attributes])
        return {"item": str(item), "attributes": values}

    def apply(self, target: Target) -> Outcome:
        target.recommender.update_item(self.item, self.attributes)
        return Outcome()


class RetireItems(Command):
    """Stop offering items. Rewards for their past impressions still count."""

    type: Literal["retire_items"] = "retire_items"
    items: Many[Id]

    def check(self, target: Target) -> Record:
        return {"items": as_ids(self.items, "items")}

    def apply(self, target: Target) -> Outcome:
        target.recommender.retire_items(self.items)
        return Outcome()

    def in_parts(self, embeds: bool) -> Sequence[Request]:
        if len(self.items) <= 5 * PART:
            return [self]
        ids = sorted(map(str, as_ids(self.items, "items")))
        cuts = list(spans([1 / 5] * len(ids)))
        return [self.part(number, cut is cuts[-1], items=ids[cut]) for number, cut in enumerate(cuts)]

    def arguments(self) -> Record:
        """In one order and one spelling, so that a retry is known for one."""
        return {"items": sorted(map(str, self.items))}


def _samples(ids: list[Id], rows: list[Any]) -> list[Record]:
    """The items that first have a name, or a list of some length, with those values alone.

    What is wrong only with all the parts together, such as too many names, is wrong with these.
    """
    firsts: dict[Id, Any] = {}
    met, names = set[tuple[str | None, int]](), set[str | None]()
    for id, row in zip(ids, rows, strict=False):
        for name, value in row.items() if isinstance(row, dict) else [(None, row)]:
            is_vector = isinstance(value, list) and value and not isinstance(value[0], str)
            if value is not None and (form := (name, len(value) if is_vector else 0)) not in met:
                met.add(form)
                names.add(name)
                firsts[id] = row if name is None else firsts.get(id, {}) | {name: value}
        if len(met) > min(len(names), MAX_NAMES) + MAX_NAMES:
            break
    return [{"items": list(firsts), "features": list(firsts.values())}] if firsts else []


def _width(target: Target) -> int:
    if (dim := target.ledger.settings.dim) is None:
        raise InputError("features: sparse rows need a recommender whose items are the rows of a matrix")
    return dim


def _named(shop: CatalogueState | None, ids: list[Id], rows: Sequence[Any]) -> list[Values]:
    if shop is None:
        raise InputError(NEEDS_CATALOGUE.format("named attributes of items need"))
    if len(rows) != len(ids):
        raise InputError(f"features has {len(rows):,} rows for {len(ids):,} items")
    if shop.embed is not None:  # a model that cannot be loaded must refuse the request before it is applied
        descriptions.embedder(shop.embed)
    pairs = zip(ids, rows, strict=True)
    return [as_values({} if row is None else row, f"item {item!r}", shop.text) for item, row in pairs]
