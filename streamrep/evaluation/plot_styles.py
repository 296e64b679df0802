"""One look for each policy, whatever figure it is in."""

from collections.abc import Iterable
from itertools import cycle, product
from typing import Any

from streamrep.core.text import fold

# Okabe and Ito's colours first, then Tol's. Variants of one method share its colour, and differ in dashes.
_LOOKS = {
    ("adaptive", "bayesian"): ("#000000", "-"),
    ("orlt", "orlt variant"): ("#0072B2", "-"),
    ("baron",): ("#D55E00", "-"),
    ("baron, theorem 8",): ("#D55E00", "--"),
    ("oracle", "best in hindsight"): ("#009E73", "-"),
    ("oracle-union",): ("#009E73", "--"),
    ("schedule-oracle",): ("#009E73", ":"),
    ("subspace-oracle",): ("#56B4E9", "-"),
    ("etc", "no transfer"): ("#E69F00", "-"),
    ("pege", "independent pege"): ("#CC79A7", "-"),
    ("random",): ("#888888", "-"),
    ("e2tc",): ("#882255", "-"),
    ("boss",): ("#332288", "-"),
    ("boss-semi-oracle",): ("#332288", "--"),
    ("seqrepl",): ("#999933", "-"),
    ("independent",): ("#A6611A", "-"),
    ("linucb",): ("#AA4499", "-"),
    ("linucb-pooled",): ("#AA4499", "--"),
    ("lints",): ("#44AA99", "-"),
    ("lints-pooled",): ("#44AA99", "--"),
    ("deep q",): ("#CC6677", "-"),
    ("tabular q",): ("#CC6677", "--"),
    ("follow the leader",): ("#6699CC", "-"),
}
_KNOWN = {name: look for names, look in _LOOKS.items() for name in names}
#: For the user's own policies and the values of a sweep: brighter than any above, and drawn thicker.
_SPARE = ("#F0199A", "#7B3FE4", "#00B8D9", "#66B800", "#E31A1C")


def styles(labels: Iterable[str]) -> dict[str, dict[str, Any]]:
    """The keywords of `Axes.plot` for each label."""
    spare = cycle(product(("-", "--", ":", "-."), _SPARE))
    found = {}
    for label in dict.fromkeys(labels):
        known = fold(label) in _KNOWN
        colour, dashes = _KNOWN[fold(label)] if known else next(spare)[::-1]
        found[label] = {"color": colour, "linestyle": dashes, "linewidth": 1.4 if known else 2.0}
    return found
