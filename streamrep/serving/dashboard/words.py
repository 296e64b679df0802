"""Items and attributes as people read them."""

from collections.abc import Callable, Iterable
from typing import Any

from streamrep.core.ids import Id
from streamrep.recommender.catalogue.named_values import Values
from streamrep.recommender.default_state import CatalogueState
from streamrep.storage.decision_log import Record

_SHOWN_CHARACTERS = 200


def title_of(values: Values) -> str | None:
    """The attribute of that name, or else the first text."""
    titles = [value for name, value in values.items() if name.lower() in ("title", "name", "label")]
    titles += [value for value in values.values() if isinstance(value, dict)]
    return _words(titles[0]) if titles else None


def named(shop: CatalogueState, item: Id | None) -> Record:
    """A retired item keeps its title."""
    text = str(item)
    title = title_of(shop.attributes_of(text)) if shop.knows(text) else None
    return {"item": text, "title": title, "retired": not shop.offers(text)}


def written(values: Values, others: Callable[[str], Iterable[Any]]) -> list[tuple[str, str]]:
    """True is stored as 1, so it is known only by `others`, a sample of an attribute's values."""

    def words(name: str, value: Any) -> str:
        if value in (0, 1) and all(other in (0, 1, None) for other in others(name)):
            return "true (1)" if value else "false (0)"
        return _words(value)

    return [(name, words(name, value)) for name, value in values.items() if value is not None]


def _words(value: Any) -> str:
    if isinstance(value, list):
        value = ", ".join(map(_words, value[:_SHOWN_CHARACTERS]))
    text = (
        value["text"] if isinstance(value, dict) else f"{value:.12g}" if isinstance(value, float) else value
    )
    return str(text if len(text) <= _SHOWN_CHARACTERS else text[:_SHOWN_CHARACTERS] + "…")
