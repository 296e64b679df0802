"""The usual kinds of event, and what each says of a user's liking for the item."""

import re
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Literal, TypeAlias

from streamrep.core.errors import InputError
from streamrep.core.text import fold
from streamrep.tables.names import words

Meaning: TypeAlias = Literal["return", "dislike", "neutral", "rating", "purchase", "like", "interest", "view"]

#: The first pattern that matches whole words of a kind gives its meaning.
_WORDS: dict[Meaning, str] = {
    "return": "refund(ed)?|return(ed)?|^cancel(l?ed|lation)?$|order cancell?ed|cancel order|chargeback",
    "dislike": "disliked?|down ?voted?|thumbs? down|not interested|hide|hidden|block(ed)?|hated?|negative",
    "neutral": "impressions?|shown|skip(ped)?|dismiss(ed)?|remove[d]?|un(like|star|favou?rite|save)d?"
    "|list (viewed|filtered)|view (item list|promotion|search results)|promotion viewed|searched"
    "|order updated|no|not|non",
    "rating": "rated?|rating|review(ed)?",
    "interest": "cart|addtocart|basket|wish|wishlist|checkout|product added|(payment|shipping) info"
    "|shared?|saved?|bookmark(ed)?",
    "purchase": "purchased?|buy|bought|order(ed)?|sale|sold|transaction",
    "like": "liked?|loved?|star(red)?|favou?rited?|up ?voted?|thumbs? up|positive",
    "view": "(page|detail)?view(ed)?|click(ed)?|read|watch(ed)?|play(ed)?|listen(ed)?|open(ed)?|select",
}
_WORTHS: dict[Meaning | None, float] = {"purchase": 5, "like": 5, "rating": 5, "interest": 3, "dislike": -5}
_LISTED = 10


@lru_cache(maxsize=4_096)
def meaning_of(kind: str) -> Meaning | None:
    """None for a kind that is not a usual one.

    >>> [meaning_of(kind) for kind in ("Order Completed", "remove_from_cart", "addToCart", "ping")]
    ['purchase', 'neutral', 'interest', None]
    """
    spaced = words(kind[:200])
    return next((name for name, known in _WORDS.items() if re.search(rf"\b({known})\b", spaced)), None)


def usual_worth(kind: str) -> float:
    """What a kind counts for when the caller gives no worths. An unusual one counts as a view."""
    return _WORTHS.get(meaning_of(kind), 1)


def worths_of(kinds: Sequence[str], given: Mapping[str, float]) -> list[float]:
    """The worth of each of a history's kinds: the given ones, which must cover them all, or the usual."""
    if not given:
        return list(map(usual_worth, kinds))
    worths = {fold(kind): worth for kind, worth in given.items()}
    if missing := [kind for kind in kinds if fold(kind) not in worths]:
        others = ", ".join(f"{kind!r:.60}" for kind in missing[1:_LISTED])
        raise InputError(
            f"the table has the kind {missing[0][:60]!r}, which is not among the rewards "
            f"({', '.join(given)}); give it a worth, which may be 0"
            + (f". So it is with {others}" if others else "")
        )
    return [worths[fold(kind)] for kind in kinds]
