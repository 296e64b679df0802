"""Cards and decks. Keys and a card's values count from 0 here, and from 1 on the screen and in files."""

import itertools
import random
from typing import NamedTuple

#: The dimensions of a card, in the order in which they become the rule.
RULES = ("color", "shape", "number")

#: For each dimension, its value on each key card.
NAMES = (
    ("red", "green", "yellow", "blue"),
    ("triangle", "star", "cross", "circle"),
    ("one", "two", "three", "four"),
)
PLURALS = ("triangles", "stars", "crosses", "circles")


class Card(NamedTuple):
    """For each dimension, the key card that shares it. So `card[rule]` is the right key.

    This is the paper's 4×3 matrix A, stored as the row of the 1 in each column.

    >>> card = Card(color=1, shape=3, number=1)
    >>> str(card), card.matches(1)
    ('two green circles', (0, 2))
    """

    color: int
    shape: int
    number: int

    def matches(self, key: int) -> tuple[int, ...]:
        """The dimensions on which this card matches a key card."""
        return tuple(rule for rule, value in enumerate(self) if value == key)

    def __str__(self) -> str:
        shapes = PLURALS if self.number else NAMES[1]
        return f"{NAMES[2][self.number]} {NAMES[0][self.color]} {shapes[self.shape]}"


KEYS = tuple(Card(key, key, key) for key in range(4))
PACK = tuple(itertools.starmap(Card, itertools.product(range(4), repeat=3)))


def deal(count: int, seed: int, unambiguous: bool = False) -> list[Card]:
    """`count` cards from shuffled packs. An unambiguous pack has the 24 cards that point to three keys."""
    pack = [card for card in PACK if not unambiguous or len(set(card)) == len(card)]
    rng = random.Random(seed)
    deck: list[Card] = []
    while len(deck) < count:
        # Python keeps the sequence of `random()` from release to release, but not that of `shuffle`.
        deck += sorted(pack, key=lambda _: rng.random())
    return deck[:count]
