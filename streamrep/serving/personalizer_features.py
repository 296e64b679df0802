"""Personalizer takes any number of names, and arrays of any length. This fits them to the model's limits."""

from typing import Any

from streamrep.recommender.catalogue.named_values import (
    MAX_LABEL_LENGTH,
    MAX_NAMES,
    MAX_TAGS,
    Values,
    as_values,
)
from streamrep.recommender.default_state import CatalogueState

#: Names past `_NAMES` become tags under this one. A client's own names never begin with an underscore.
_OTHERS, _NAMES = "_others", MAX_NAMES - 24


def of_actions(actions: dict[str, dict[str, Any]], shop: CatalogueState) -> dict[str, Values]:
    """Checked values. An array that differs in length from the earlier ones of its name is another name."""
    attributes, checked = shop.catalogue.attributes, {}
    names, lengths = set(attributes.columns), attributes.vector_lengths()
    for id, given in actions.items():
        fitted = {}
        for name, value in given.items():
            is_array = isinstance(value, list) and value and not isinstance(value[0], str)
            longer = is_array and lengths.setdefault(name, len(value)) != len(value)
            fitted[f"{name}[{len(value)}]" if longer else name] = value
        checked[id] = as_values(_within(fitted, names), f"actions: {id!r}", shop.text)
    return checked


def of_context(context: dict[str, Any]) -> dict[str, Any]:
    return _within(context, set())


def _within(values: dict[str, Any], names: set[str]) -> dict[str, Any]:
    """`names` are those in use, and gain the new ones while there is room."""
    kept, others = {}, []
    for name, value in values.items():
        if name in names or len(names) < _NAMES or name == _OTHERS:
            kept[name] = value
            names.add(name)
        elif value is not None:
            shown = f"{value:.2g}" if isinstance(value, float) else value
            others.append(f"{name}={shown}"[: MAX_LABEL_LENGTH // 4])
    return kept | {_OTHERS: others[:MAX_TAGS]} if others else kept
