"""Vowpal Wabbit events as a log. Shared features name the user, or are crossed with each candidate's."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from streamrep.adapters.feature_encoder import CONSTANT, FeatureEncoder, TooManyFeatures, crossed
from streamrep.adapters.logs.log import NO_USER, Log, LogOptions
from streamrep.adapters.logs.readers.line_logs import BadRow, Numbering, Row, Source, batched
from streamrep.adapters.logs.readers.vowpal_parsers import Event, Feature, read_cb, read_cb_adf, read_dsjson
from streamrep.core.errors import InputError
from streamrep.core.inputs import MAX_DIM, MAX_MAGNITUDE, MAX_TASK_LENGTH
from streamrep.core.text import fold
from streamrep.evaluation.candidate_policies import RequestContext
from streamrep.recommender.catalogue.named_values import Values
from streamrep.tables.names import plain

_READERS: dict[str, Callable[[Source], Iterator[Event]]] = {
    "dsjson": read_dsjson,
    "cb_adf": read_cb_adf,
    "cb": read_cb,
}
_MOST_PRODUCTS = 5_000_000


def read_vowpal(path: Path, format: str, options: LogOptions) -> Log:
    encoder, items = FeatureEncoder(MAX_DIM, hashes=False), Numbering()

    @cache
    def every_action() -> range:
        """Numbered actions run from 1, or from 0 if that is ever shown, to the highest that is."""
        shown = {event.shown for event in _READERS[format](Source(path, options)) if not event.candidates}
        return range(min(1, *shown), max(shown) + 1)

    def events(source: Source) -> Iterator[Event]:
        for event in _READERS[format](source):
            if not event.candidates:
                actions = event.actions or every_action()
                candidates = [[Feature("", f"action={action}", 1.0)] for action in actions]
                event = event._replace(candidates=candidates, shown=actions.index(event.shown))
            yield event

    def rows(source: Source, described: dict[str | int, dict[str, Any]] | None = None) -> Iterator[Row]:
        """The first pass finds the columns, so only later ones give rows of the right width."""
        for event in events(source):
            with source.at(event.line):
                user, shared = _split_user(event.shared, options.user)
                own = [_summed(features) for features in event.candidates]
                if (1 + len(shared)) * sum(map(len, own)) > _MOST_PRODUCTS:
                    raise BadRow(f"its shared and candidate features make over {_MOST_PRODUCTS:,} products")
                try:
                    context = _summed(shared)
                    candidates = encoder.encode(crossed(context, features) for features in own)
                except TooManyFeatures:
                    raise InputError(
                        f"{path}, line {event.line}: shared and candidate features cross into more than "
                        f"{MAX_DIM:,}, the limit; if one identifies the user, name it with --user"
                    ) from None
                if np.abs(candidates.values).max(initial=0) > MAX_MAGNITUDE:
                    raise BadRow(
                        f"a shared feature times a candidate's is more than {MAX_MAGNITUDE:g} in size"
                    )
                numbers = items.of(repr(sorted(features.items())) for features in own)
                if described is not None:
                    described.update(zip(numbers.tolist(), map(_named, event.candidates), strict=True))
                yield Row(user, candidates, numbers, *event[3:7], RequestContext(_named(shared) or None))

    def describe() -> dict[str | int, dict[str, Any]]:
        described: dict[str | int, dict[str, Any]] = {}
        deque(rows(Source(path, options), described), maxlen=0)
        return described

    source, users, count = Source(path, options), set(), 0
    for row in rows(source):
        users.add(row.task)
        count += 1
    if not count:
        raise source.nothing()
    columns = [own if shared == CONSTANT else f"{shared} × {own}" for shared, own in encoder.columns]
    if not columns:
        raise InputError(f"{path}: no candidate has any feature")
    log = Log(
        format,
        count,
        len(users - {None}),
        len(items),
        columns,
        lambda: batched(rows(Source(path, options))),
    )
    log.skipped, log.notes, log.described = source.skipped, items.notes(), cache(describe)
    log.notes += _look_alikes(columns)
    if not log.users:
        log.notes.append(f"No shared feature names the user, {NO_USER}. Name one with --user.")
    return log


def _look_alikes(features: Iterable[str]) -> list[str]:
    """A candidate's features may be its id, so spellings are pointed out and not merged."""
    first: dict[str, str] = {}
    for name in features:
        if (other := first.setdefault(fold(name).rstrip("."), name)) != name:
            return [
                f"Features are exact text, as in Vowpal Wabbit, so {other!a:.90} and {name!a:.90} differ."
            ]
    return []


def _split_user(shared: list[Feature], names: tuple[str, ...]) -> tuple[str | None, list[Feature]]:
    """The user, and the other shared features. A name is `feature`, `namespace^feature` or `namespace`."""
    parts, left = [], shared
    for wanted in [{plain(name)} for name in names] or [{"user", "userid"}]:
        found = [
            f for f in left if wanted & {plain(f.key.partition("=")[0]), plain(f.name.partition("=")[0])}
        ]
        parts += [f.key.partition("=")[2] or f.text for f in found]
        if names and not found:
            found = [f for f in left if plain(f.space) in wanted]
            parts += [f"{f.key}:{f.text}" if f.text else f.key for f in found]
        if names and not found:
            present = ", ".join(dict.fromkeys(f.name.partition("=")[0] for f in shared[:20])) or "none"
            raise BadRow(f"no shared feature is called {min(wanted)!r}; the event has {present}")
        taken = set(found)
        left = [feature for feature in left if feature not in taken]
    if len(user := "|".join(parts)) > MAX_TASK_LENGTH:
        raise BadRow(f"the user's name has more than {MAX_TASK_LENGTH:,} characters")
    return user or None, left


def _summed(features: list[Feature]) -> dict[str, float]:
    values: dict[str, float] = {}
    for feature in features:
        values[feature.name] = values.get(feature.name, 0.0) + feature.value
    return values


def _named(features: list[Feature]) -> Values:
    """Features as named values: each number by its name, and each namespace's other features as tags."""
    tags: dict[str, dict[str, None]] = {}
    numbers = []
    for feature in features:
        if feature.text and "=" not in feature.key:
            numbers.append(feature)
        elif feature.value:
            tags.setdefault(f"|{feature.space}", {})[feature.key] = None
    return {**_summed(numbers), **{space: list(keys) for space, keys in tags.items()}}
