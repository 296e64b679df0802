"""Find a history's items in a catalogue that knows them by other ids: a variant's id, a SKU or a title."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np

from streamrep.core.text import fold
from streamrep.tables.attributes import Described
from streamrep.tables.history import History
from streamrep.tables.names import VARIANT_IDS, is_label, is_named_as

Id: TypeAlias = str | int
#: For some attributes, the value that each item of the catalogue has, or None.
Identifiers: TypeAlias = Mapping[str, Sequence[Any]]
#: For each of a history's ids that is not its item's own: that item's id, and the attribute that tells.
Matches: TypeAlias = dict[str, tuple[Id, str]]

#: Shopify names an order's line by the product's title, this mark and the variant's options.
_VARIANT = " - "


def is_identifier(name: str) -> bool:
    """Whether a history may call an item by this attribute."""
    return is_label(name) or is_named_as(name, "identifier")


def identifiers_of(items: Described) -> Identifiers:
    return {name: values for name, (_, values) in items.columns.items() if is_identifier(name)}


def match_ids(wanted: Sequence[Id], ids: Sequence[Id], identifiers: Identifiers) -> Matches:
    """Those of `wanted` that stand for an item under another name.

    A value that two items share stands for neither. Numbers of different columns may coincide, so a number
    is looked up only in the column that finds the most, which may be that of the ids themselves.
    """
    own, texts = set(map(str, ids)), list(map(str, wanted))
    if own.issuperset(texts):
        return {}
    found: dict[str, dict[str, Id]] = {}
    for name in sorted(identifiers, key=lambda name: (is_label(name), name)):
        index = _index(ids, identifiers[name])
        found[name] = {x: one for x in texts if (one := _look_up(index, x, is_label(name))) is not None}
    variants = found.pop(VARIANT_IDS, {})
    direct = {text for text in texts if text in own or text in variants}
    best = max(found, key=lambda name: len(found[name]), default=None)
    matches = {text: (one, VARIANT_IDS) for text, one in variants.items() if text not in own}
    if best is not None and len(found[best]) > len(direct):
        matches |= {text: (one, best) for text, one in found[best].items()}
    for name, items in found.items():
        others = (text for text in items if text not in matches and text not in own and not text.isdigit())
        matches |= {text: (items[text], name) for text in others}
    return {text: match for text, match in matches.items() if str(match[0]) != text}


def match_items(history: History, ids: Sequence[Id], identifiers: Identifiers) -> History:
    """The history with its items under the catalogue's ids, where it calls them something else."""
    matches = match_ids(history.items, ids, identifiers)
    return replace(rename_items(history, matches), notes=history.notes + notes_on(matches))


def rename_items(history: History, matches: Matches) -> History:
    if not matches:
        return history
    places: dict[str, int] = {}
    renamed = [matches[str(item)][0] if str(item) in matches else item for item in history.items]
    codes = np.array([places.setdefault(str(item), len(places)) for item in renamed], np.int64)
    items = list({str(item): item for item in renamed}.values())
    return replace(history, items=items, item=codes[history.item])


def attributes_of(matches: Matches) -> list[str]:
    return sorted({name for _, name in matches.values()})


def notes_on(matches: Matches) -> list[str]:
    names = " or ".join(map(repr, attributes_of(matches)))
    return [f"Items of the history ({len(matches):,}) are known by their {names}."] if matches else []


def _index(ids: Sequence[Id], values: Sequence[Any]) -> dict[str, Id | None]:
    index: dict[str, Id | None] = {}
    for one, value in zip(ids, values, strict=True):
        for spelling in _spellings(value):
            index[spelling] = one if index.get(spelling, one) == one else None
    return index


def _spellings(value: Any) -> Iterator[str]:
    """Shopify writes an apostrophe before a SKU or a barcode that is all digits."""
    value = value["text"] if isinstance(value, dict) else value
    for part in value if isinstance(value, list | tuple) else [value]:
        if isinstance(part, str):
            yield fold(part).lstrip("'")
        elif isinstance(part, float) and part.is_integer():
            yield str(int(part))


def _look_up(index: dict[str, Id | None], text: str, titles: bool) -> Id | None:
    text = fold(text).lstrip("'")
    while titles and text not in index and _VARIANT in text:
        text = text.rpartition(_VARIANT)[0]
    return index.get(text)
