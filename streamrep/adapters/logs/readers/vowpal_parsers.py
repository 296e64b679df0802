"""Parsers for Vowpal Wabbit's contextual-bandit formats: dsjson and JSON, and `--cb_adf` and `--cb` text."""

import json
import re
from collections.abc import Iterator
from itertools import groupby
from typing import Any, NamedTuple, TypeAlias

from streamrep.adapters.logs.readers.line_logs import (
    BadRow,
    Source,
    json_object,
    number,
    position,
    probability,
)
from streamrep.core.errors import InputError

#: A JSON object as its pairs, since a key may come twice and counts each time.
_Pairs: TypeAlias = tuple[tuple[str, Any], ...]

_SLATES, _CONTINUOUS = "slates or conditional contextual bandits", "continuous actions"
_OTHER_KEYS = {"_slots": _SLATES, "_outcomes": _SLATES, "_label_ca": _CONTINUOUS}
_OTHER_WORDS = {"ccb": _SLATES, "slates": _SLATES, "ca": _CONTINUOUS}
_NUMBER = re.compile(r"[-+]?((\d+(\.\d*)?|\.\d+)(e[-+]?\d+)?|nan|inf)", re.IGNORECASE | re.ASCII)
_UNLABELLED = "events with no label"
_MOST_ACTIONS = 10_000


class Feature(NamedTuple):
    """`key` is `name=text` for a category. `text` is a number as it was written, in case it is an id."""

    space: str
    key: str
    value: float
    text: str = ""

    @property
    def name(self) -> str:
        return f"{self.space}^{self.key}" if self.space else self.key


class Event(NamedTuple):
    """With no `candidates` the actions are numbered, as for `--cb`, and `shown` is such a number."""

    line: int
    shared: list[Feature]
    candidates: list[list[Feature]]
    shown: int
    reward: float
    propensity: float
    weight: float = 1.0
    #: For numbered actions, those on offer, if the event lists them.
    actions: tuple[int, ...] = ()


def read_dsjson(source: Source) -> Iterator[Event]:
    for line, text in source.lines():
        text = text.lstrip("\ufeff").strip()
        if not text.startswith("{"):
            source.skipped["lines that are not JSON"] += bool(text)
            continue
        with source.at(line):
            json_object(text)  # refuses what is too deep, or not Unicode
            if event := _json_event(source, line, json.loads(text, object_pairs_hook=tuple)):
                yield event


def _json_event(source: Source, line: int, pairs: _Pairs) -> Event | None:
    """In dsjson the features are under `c`. In plain JSON they are beside the label."""
    record = _members(pairs)
    wrapped = "_multi" not in record and (
        isinstance(record.get("a"), list) or "_multi" in _members(record.get("c"))
    )
    context = record.get("c") if wrapped else pairs
    for key in _OTHER_KEYS.keys() & {*record, *_members(context)}:
        raise _other_problem(source, line, key, _OTHER_KEYS[key])
    if not isinstance(context, tuple):
        context = ()
    lists = [value for key, value in context if key == "_multi"]
    if not all(isinstance(x, list) and x and all(isinstance(one, tuple) for one in x) for x in lists):
        raise BadRow("c._multi is not a list of candidates")
    candidates = [candidate for listed in lists for candidate in listed]
    label = _json_label(source, line, record)
    for place, candidate in enumerate(candidates):
        if own := _json_label(source, line, _members(candidate)):
            label = own | {"index": place}
    if reason := _reason_to_skip(record, label, wrapped, bool(candidates)):
        source.skipped[reason] += 1
        return None

    ranking = record["a"] if wrapped else []
    if not isinstance(ranking, list) or (wrapped and not context):
        raise BadRow("a is not a list of actions, or c is not an object")
    action, name = (
        (label["action"], "_label_Action") if "action" in label else ([*ranking, None][0], "the first of a")
    )
    if not candidates:
        shown = action = position(action, name, _MOST_ACTIONS)
    elif "index" in label:
        action = 1 + (shown := position(label["index"], "_labelIndex", len(candidates)))
    else:
        action = 1 + (shown := position(action, name, len(candidates), first=1))
    chance, chances = label.get("probability"), record.get("p")
    if chance is None and isinstance(chances, list) and action in ranking[: len(chances)]:
        chance = chances[ranking.index(action)]
    if not 0 <= (dropped := number(record.get("pdrop", 0) if wrapped else 0, "pdrop")) < 1:
        raise BadRow(f"pdrop is {dropped:g}; it must be at least 0 and below 1")
    return Event(
        line,
        list(_json_features(context, "")),
        [list(_json_features(candidate, "")) for candidate in candidates],
        shown,
        0.0 - number(label["cost"], "_label_cost"),
        probability(chance, "_label_probability"),
        1 / (1 - dropped),
    )


def _members(value: Any) -> dict[str, Any]:
    return dict(value) if isinstance(value, tuple) else {}


def _json_label(source: Source, line: int, members: dict[str, Any]) -> dict[str, Any]:
    """Those of `action`, `cost`, `probability` and `index` that are given, in any letter case."""
    whole = members.get("_label")
    label = {key.lower(): value for key, value in _members(whole).items()}
    label |= {
        key[6:].lower().lstrip("_"): x for key, x in members.items() if key.startswith("_label") and key[6:]
    }
    if isinstance(whole, str) and whole.strip():
        action, reward, chance = _text_label(whole.split())
        label |= {"action": _parsed(action), "cost": -reward, "probability": chance}
    if isinstance(whole, int | float) or "label" in label:
        raise _other_problem(source, line, "a plain label", "regression or classification")
    return label


def _reason_to_skip(record: dict[str, Any], label: dict[str, Any], wrapped: bool, listed: bool) -> str | None:
    if not (wrapped or listed or label or "c" in record):
        return "reward-only lines"
    if record.get("_skipLearn") is True:
        return "events marked _skipLearn"
    if wrapped and not record.get("a"):
        return "events with no actions"
    if "cost" not in label:
        return _UNLABELLED
    return "events of probability 0" if label.get("probability") == 0 else None


def _json_features(pairs: _Pairs, space: str) -> Iterator[Feature]:
    for key, value in pairs:
        if key == "_text" and isinstance(value, str):
            yield from (Feature(space, word, 1.0) for word in re.findall(r"[^ \t]+", value))
        elif key == "__aid":
            raise BadRow("__aid stands for features that are kept outside the log")
        elif key.startswith("_") or value is None or value is False:
            continue
        elif isinstance(value, tuple):
            yield from _json_features(value, key)
        elif isinstance(value, list):
            yield from _json_array(value, key)
        elif isinstance(value, str):
            yield Feature(space, f"{key}={value}", 1.0)
        else:
            yield Feature(
                space, key, number(value, f"the feature {key!r:.60}"), "" if value is True else str(value)
            )


def _json_array(values: list[Any], space: str) -> Iterator[Feature]:
    """Objects add their features to the array's namespace, and numbers are named by their place."""
    place = 0
    for value in values:
        if isinstance(value, tuple):
            yield from _json_features(value, space)
        elif value is not None:
            yield Feature(
                space, str(place), number(value, f"an entry of the array {space!r:.60}"), str(value)
            )
            place += 1


def is_single_line(start: str) -> bool:
    """Whether text is for `--cb`, in which most lines have a label, and not for `--cb_adf`."""
    heads = [line.partition("|")[0].split() for line in start.splitlines() if line.strip()]
    labelled = sum(any(word.count(":") == 2 for word in head) for head in heads)
    return labelled > max(1, 0.75 * len(heads)) and not any("shared" in head[:2] for head in heads)


def read_cb(source: Source) -> Iterator[Event]:
    """An event a line. Bare numbers beside the label list the actions on offer."""
    for line, text in source.lines():
        with source.at(line):
            words, features = _text_line(source, line, text)
            if not (labels := [word for word in words if ":" in word]):
                source.skipped[_UNLABELLED] += bool(text.strip())
                continue
            _, reward, chance = _text_label(labels)
            numbers = [position(_parsed(x.partition(":")[0]), "the action", _MOST_ACTIONS) for x in words]
            offered = tuple(sorted(set(numbers))) if len(words) > 1 else ()
            yield Event(line, features, [], numbers[words.index(labels[0])], reward, chance, 1.0, offered)


def read_cb_adf(source: Source) -> Iterator[Event]:
    for filled, block in groupby(source.lines(), lambda entry: bool(entry[1].strip())):
        if filled and (event := _text_event(source, block)):
            yield event


def _text_event(source: Source, lines: Iterator[tuple[int, str]]) -> Event | None:
    shared: list[Feature] = []
    candidates: list[list[Feature]] = []
    label, first = None, 0
    for line, text in lines:
        first = first or line
        try:
            words, features = _text_line(source, line, text)
            if words == ["shared"]:
                if line != first:
                    raise BadRow("a shared line must start its event, after a blank line")
                shared = features
                continue
            if words and label:
                raise BadRow("a second label in one event; end each with a blank line, or give --format cb")
            if words:
                label = len(candidates), *_text_label(words)[1:]
            candidates.append(features)
        except BadRow as error:
            source.refuse(line, error)
            return None
    if label is None:
        source.skipped[_UNLABELLED] += 1
        return None
    return Event(first, shared, candidates, *label)


def _text_line(source: Source, line: int, text: str) -> tuple[list[str], list[Feature]]:
    """The words before the first bar, less any tag, and the features."""
    head, *spaces = text.lstrip("\ufeff").split("|")
    words = [word for word in head.split() if not word.startswith("'")]
    if words and words[0] in _OTHER_WORDS:
        raise _other_problem(source, line, repr(words[0]), _OTHER_WORDS[words[0]])
    if spaces and words and head.endswith(words[-1]):  # a word that touches the bar is a tag
        if words == ["shared"] or (len(words) == 1 and words[0].count(":") == 2):
            raise BadRow(f"{words[0]!r:.60} touches the bar, which makes it a tag; add a space")
        words.pop()
    return words, [feature for space in spaces for feature in _text_features(space)]


def _text_label(words: list[str]) -> tuple[str, float, float]:
    """The action as it is written, the reward and the propensity."""
    parts, shown = words[0].split(":"), f"{' '.join(words)!r:.60}"
    if len(words) > 1 or len(parts) != 3:
        other = {1: "regression or classification", 2: "cost-sensitive classification"}.get(len(parts))
        note = f"; such a label is for {other}, which is not supported" if other else ""
        raise BadRow(f"{shown} is not a label of the form action:cost:probability{note}")
    return (
        parts[0],
        0.0 - number(_parsed(parts[1]), "the cost"),
        probability(_parsed(parts[2]), "the probability"),
    )


def _other_problem(source: Source, line: int, sign: str, problem: str) -> InputError:
    return InputError(f"{source.path}, line {line}: {sign} marks {problem}, which replay does not support")


def _text_features(text: str) -> Iterator[Feature]:
    words, space, scale = text.split(), "", 1.0
    if words and not text[0].isspace():
        space, colon, factor = words.pop(0).partition(":")
        scale = number(_parsed(factor), f"the scale of {space!r}") if colon else 1.0
    unnamed = 0
    for word in words:
        key, colon, written = word.partition(":")
        if not key:
            key, unnamed = str(unnamed), unnamed + 1
        if not colon:
            yield Feature(space, key, scale)
        elif isinstance(value := _parsed(written), float):
            yield Feature(space, key, number(scale * value, f"the feature {key!r}"), written)
        else:
            yield Feature(space, f"{key}={written}", scale)


def _parsed(text: str) -> float | str:
    return float(text) if _NUMBER.fullmatch(text) else text
