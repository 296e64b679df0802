"""What the cells of a file of trials mean. Each function takes the rows of one player, or one of them."""

import math
import re
import statistics
from collections.abc import Sequence
from itertools import pairwise, permutations

from streamrep.adapters.wcst.cards import KEYS, NAMES, PLURALS, RULES, Card
from streamrep.adapters.wcst.file_layouts import MATCHES
from streamrep.core.errors import InputError
from streamrep.core.text import fold
from streamrep.tables import Row

_WORDS = dict(zip(RULES, NAMES, strict=True))
_RULES = {"color": 0, "colour": 0, "c": 0, "shape": 1, "form": 1, "s": 1, "f": 1, "number": 2, "n": 2}
_RIGHT, _WRONG = ("true", "correct", "right", "yes"), ("false", "incorrect", "wrong", "no", "error")
_ABSENT = ("", "na", "n/a", "#n/a", "nan", "none", "null", "-", ".")
_GROUPED = re.compile(r"[1-9]\d?[.,' ]\d{3}")
#: A thousands mark that is known for one, since another mark follows it.
_THOUSANDS = re.compile(r"(?<=\d)([.,' ])(?=\d{3}(?!\1)[.,]\d+$)")
_LONGEST_SECONDS = 30  # a median under this counts seconds, since no one sorts a card in 30 ms


def text_of(row: Row, role: str) -> str:
    """The cell in lower case, or nothing if it says that there is no value."""
    text = fold(row[role] or "")
    return "" if text in _ABSENT else text


def has(rows: Sequence[Row], role: str) -> bool:
    return any(text_of(row, role) for row in rows)


def key(row: Row, role: str) -> int:
    """The key card that a cell names, by position or by a word."""
    words, text = _WORDS.get(role, ()), text_of(row, role)
    for names in (words, PLURALS if role == "shape" else ()):
        if text in names:
            return names.index(text)
    position = _number(text)
    if position is None or position not in range(1, len(KEYS) + 1):
        named = f", nor one of {', '.join(words)}" if words else ""
        raise row.error(role, f"is not a key card's position (1-4){named}")
    return int(position) - 1


def card(row: Row) -> Card:
    return Card(*(key(row, dimension) for dimension in RULES))


def rule(row: Row) -> int:
    text = text_of(row, "rule")
    if (place := _number(text)) is not None and place in range(1, len(RULES) + 1):
        return int(place) - 1
    if text not in _RULES:
        raise row.error("rule", "is not color, shape or number, nor their places 1, 2 or 3")
    return _RULES[text]


def truth(row: Row, role: str = "correct") -> bool:
    text = text_of(row, role)
    if text not in _RIGHT + _WRONG and _number(text) not in (1, 0, -1):
        raise row.error(role, "is not 1 or 0, nor a word such as correct or wrong")
    return text in _RIGHT or _number(text) == 1


def cards(rows: Sequence[Row], choices: Sequence[int | None]) -> list[Card]:
    """The cards as key positions. PEBL can shuffle its key cards; its columns of matches then reveal them."""
    columns = [list(column) for column in zip(*map(card, rows), strict=True)]
    for column, role in zip(columns, MATCHES, strict=True):
        if not has(rows, role):
            continue
        seen = {
            (value, choice, truth(row, role))
            for value, choice, row in zip(column, choices, rows, strict=True)
        }
        for order in permutations(range(len(KEYS))):  # the usual order comes first
            if all((order[value] == choice) == matched for value, choice, matched in seen):
                column[:] = [order[value] for value in column]
                break
        else:
            raise InputError(f"{rows[0].where} and after: the column {role!r} fits no set of key cards")
    return [Card(*values) for values in zip(*columns, strict=True)]


def milliseconds(rows: Sequence[Row]) -> list[float | None]:
    """Each reaction time, from milliseconds or from seconds.

    `1,250` is 1,250 ms whether it is grouped milliseconds or decimal seconds, so it needs no guess.
    """
    texts = [text_of(row, "time") for row in rows]
    plain = {text: _number(text) for text in texts if text and not _GROUPED.fullmatch(text)}
    for row, text in zip(rows, texts, strict=True):
        if plain.get(text, 0) is None:
            raise row.error("time", "is not a number")
    times = {text: time for text, time in plain.items() if time is not None and time > 0}
    unit = 1000 if times and statistics.median(times.values()) < _LONGEST_SECONDS else 1
    times = {text: unit * time for text, time in times.items()}
    times |= {text: float(re.sub(r"\D", "", text)) for text in texts if _GROUPED.fullmatch(text)}
    return [times.get(text) for text in texts]


def check_order(rows: Sequence[Row], warnings: list[str]) -> None:
    """Every score depends on the order, so sorted rows, lost rows or a second game must not pass."""
    numbers = [_number(text_of(row, "trial")) for row in rows]
    for row, (last, this) in zip(rows[1:], pairwise(numbers), strict=True):
        if last is not None and this is not None and this != last + 1:
            raise row.error(
                "trial",
                f"does not follow {last:g}; give every trial of a game in order, "
                "and tell players apart by a subject column",
            )
    if numbers[0] is not None and numbers[0] > 1:
        warnings.append(
            f"{rows[0].where} starts a game at trial {numbers[0]:g}; any before it are not scored"
        )


def _number(text: str) -> float | None:
    """A spreadsheet may have written 2 as 2.0 or 2,00, and 1250.5 as 1.250,5."""
    try:
        value = float(_THOUSANDS.sub("", text).replace(",", "."))
    except ValueError:
        return None
    return value if math.isfinite(value) else None
