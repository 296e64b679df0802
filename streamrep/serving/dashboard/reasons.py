"""Why an item is in a list, in a sentence."""

from streamrep.recommender.default_state import CatalogueState
from streamrep.recommender.state import Request
from streamrep.serving.dashboard.words import named

_REASONS = 2
_OF_STRATEGY = {
    "trending": "Among the most chosen lately.",
    "bestsellers": "Among the most chosen of all time.",
    "new": "Among the newest items.",
    "similar": "Like the items in view.",
    "again": "They have chosen it before.",
}


def why(shop: CatalogueState, request: Request, item: str) -> str:
    """The strongest reasons, with other items by their titles."""
    if item in (request.pin or ()):
        return "Pinned to this place."
    if request.strategy in _OF_STRATEGY:
        return _OF_STRATEGY[request.strategy]
    explained, words = shop.explain(request, item), []
    for reason in explained.reasons[:_REASONS]:
        title = None if reason.item is None else named(shop, reason.item)["title"]
        words.append(reason.naming(title) if title else reason.text)
    if explained.exploration > max(explained.score - explained.exploration, 0) / 2:
        words.append("little is known of it yet")
    elif not words and explained.past and explained.taste > 0:
        past = named(shop, explained.past[0].item)
        words.append(f"does well with people who liked {past['title'] or past['item']}")
    elif not words and explained.context > explained.quality / 10:
        words.append("does well with such users, or in this context")
    text = "; ".join(words) or "does well with most people"
    return f"{text[0].upper()}{text[1:]}."
