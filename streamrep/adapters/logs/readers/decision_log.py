"""The agent's own decision log. Each decision is replayed in its place, with the reward that it later got."""

import math
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice, pairwise
from pathlib import Path
from typing import Any

import numpy as np

from streamrep.adapters.logs.log import Log, LogOptions
from streamrep.adapters.logs.readers.catalogue_replay import FOLLOWED, LoggedCatalogue
from streamrep.adapters.logs.readers.line_logs import (
    BadRow,
    End,
    Entry,
    Numbering,
    Row,
    Source,
    batched,
    json_object,
    number,
    position,
    probability,
)
from streamrep.adapters.logs.readers.reward_matching import RewardMatcher
from streamrep.core import inputs
from streamrep.core.errors import InputError
from streamrep.core.json_rows import unlisted
from streamrep.core.types import Candidates, SparseRows, TaskId, row_of
from streamrep.serving.commands import REQUESTS
from streamrep.serving.journal.folder import OFFSETS
from streamrep.storage.decision_log import FORMAT, GAP
from streamrep.storage.segments import ACTIVE, log_files
from streamrep.tables.summary import moment

#: The types of line that are not named after a request.
_OTHER_TYPES = ("header", "decision", OFFSETS, GAP)


def read_decisions(path: Path, options: LogOptions) -> Log:
    source, items = Source(path, options), Numbering()
    header = _header(source)
    worth, compact = header.get("rewards") or {}, header.get("items") == "attributes"
    catalogue, matcher = LoggedCatalogue(dict(worth)), RewardMatcher(header, options.default_reward)
    names, users, unscored, slates, length = {}, set(), 0, False, 0
    for record, entries in _entries(source, header, items, catalogue):
        length += 1
        matcher.advance(record.get("time", -math.inf))
        for row, decision in entries:
            if isinstance(row, Row):
                matcher.add(row.reward, decision, record.get("time", math.inf))
                users.add(row.task)
                unscored, slates = unscored + (not row.weight), slates or bool(row.request_context.position)
                if "item" in record and not compact:
                    action = row_of(row.candidates, row.shown)
                    if isinstance(action, tuple) and len(action[0]) == 1:
                        names[int(action[0][0])] = str(record["item"])
        if record["type"] in ("reward", "late_reward", "ignored_reward"):
            kind = record["reward"] if isinstance(record.get("reward"), str) else None
            # A placement may wait longer than the header says, and a queued reward has its own time.
            in_time = matcher.match_counted if compact or "sent" in record else matcher.match
            match = {"reward": in_time, "late_reward": matcher.match_late}.get(record["type"])
            if match is None or not match(record["id"], catalogue.worth_of(record), kind):
                source.skipped["rewards that came twice, too late or for no logged decision"] += 1
        elif record["type"] == "configure":
            matcher.configure(record)
        elif record["type"] not in REQUESTS and record["type"] not in _OTHER_TYPES:
            source.skipped["lines of an unknown type"] += 1
        catalogue.changes()
    notes, warnings = matcher.settle(source)
    notes += items.notes()
    source.skipped.update(catalogue.skipped)
    if unscored:
        notes.append(f"{unscored:,} rows were no choice of the policy: they are learned, but not scored.")
    if slates:
        notes.append("Each place of a slate is judged as a choice among the items that those above it left.")
    if not (count := int(np.isfinite(matcher.values).sum())):
        raise source.nothing()

    def rows() -> Iterator[Row | End]:
        again, known = (
            LoggedCatalogue(dict(worth), len(catalogue.ids)),
            zip(matcher.decisions, matcher.values, strict=True),
        )
        lines = _entries(Source(path, options), header, items, again)
        # A running agent may have written more since the first pass.
        for _, entries in islice(lines, length):
            for row, decision in entries:
                if isinstance(row, End):
                    yield row
                    continue
                expected, reward = next(known, (None, math.nan))
                if expected != (-1 if decision is None else decision) or len(again.ids) > len(catalogue.ids):
                    raise InputError(f"{path} was trimmed while it was read; replay a backup of it")
                if not math.isnan(reward):
                    yield row._replace(
                        reward=reward, request_context=row.request_context._replace(changes=again.changes())
                    )
        log.last_changes = [*again.changes(), *again.expiries()]

    features = [names.get(column, f"feature {column}") for column in range(0 if compact else header["dim"])]
    log = Log("decisions", count, len(users - {None}), len(items), features, lambda: batched(rows()))
    log.skipped, log.notes, log.warnings = source.skipped, notes, warnings
    span = ", from {} to {}".format(*map(moment, matcher.span)) if matcher.span else ""
    log.name = str(path.parent if path.name == ACTIVE else path)
    log.files = [f"{log.name}: a log of decisions{span}."]
    if compact:
        log.ids, log.items, log.features, log.worth = (
            catalogue.ids,
            len(catalogue.ids),
            [*map(str, catalogue.ids)],
            catalogue.worth,
        )
    return log


def _lines(source: Source) -> Iterator[tuple[Source, int, str]]:
    """The lines that are not blank. A folder's current log comes after its older segments."""
    for path in log_files(source.path.parent) if source.path.name == ACTIVE else [source.path]:
        file = replace(source, path=path)
        yield from ((file, line, text) for line, text in file.lines() if text.strip())


def _header(source: Source) -> dict[str, Any]:
    source, line, text = next(_lines(source), (source, 1, ""))
    try:
        header = json_object(text)
        if header.get("type") != "header":
            raise BadRow("a decision log starts with its header")
        if number(header.get("format"), "format") > FORMAT:
            raise BadRow(
                f"the log has the newer format {header['format']}; this release reads up to {FORMAT}"
            )
        sized = type(header.get("dim")) is int and 1 <= header["dim"] <= inputs.MAX_DIM
        if not sized and header.get("items") != "attributes":
            raise BadRow(f"dim must be an integer from 1 to {inputs.MAX_DIM:,}")
        for key in ("reward_timeout", "max_pending", "default_reward"):
            if header.get(key) is not None:
                number(header[key], key)
        if not isinstance(worth := header.get("rewards") or {}, dict):
            raise BadRow("rewards is not an object")
        for kind, value in worth.items():
            number(value, f"the worth of {kind!r:.60}")
    except BadRow as error:
        raise InputError(f"{source.path}, line {line}: {error}") from None
    return header


def _entries(
    source: Source, header: dict[str, Any], items: Numbering, catalogue: LoggedCatalogue
) -> Iterator[tuple[dict[str, Any], list[Entry]]]:
    """Each line, checked, and what it adds to the replay. A decision's reward is NaN."""
    for file, line, text in _lines(source):
        with file.at(line):
            try:
                record = json_object(text)
            except BadRow:
                if text.endswith("\n"):
                    raise
                source.skipped["unfinished last line"] += 1
                return
            if record.get("type") == "header" and line > 1 and record != header:
                raise InputError(f"{file.path} has a second header; replay each agent's log apart")
            yield record, _follow(record, header, items, catalogue)


def _follow(
    record: dict[str, Any], header: dict[str, Any], items: Numbering, catalogue: LoggedCatalogue
) -> list[Entry]:
    kind, dim = record.get("type"), header.get("dim", 0)
    if not isinstance(kind, str):
        raise BadRow("the line has no type")
    if "time" in record:
        catalogue.expire(number(record["time"], "time"))
    if kind in ("decision", "reward", "late_reward") and type(record.get("id")) is not int:
        raise BadRow("id is not an integer")
    reward = catalogue.worth_of(record) if kind in ("reward", "late_reward", "learn") else math.nan
    if kind in ("end_task", "erase_user"):
        catalogue.forget(task := _task(record))
        return [Entry(End(task))]
    if header.get("items") == "attributes":
        return catalogue.follow(record) if kind in FOLLOWED else []
    if kind not in ("decision", "learn"):
        return []
    decision = record["id"] if kind == "decision" else None
    if record.get("candidates") is None:
        rows, keys = _candidates([record.get("action")], dim, "action")
        return [Entry(Row(_task(record), rows, items.of(keys), 0, reward, 1.0, 0.0), decision)]
    rows, keys = _candidates(record["candidates"], dim, "candidates")
    index = position(record.get("index"), "index", len(keys))
    chance = probability(record.get("propensity"), "propensity")
    return [Entry(Row(_task(record), rows, items.of(keys), index, reward, chance, 1.0), decision)]


def _task(record: dict[str, Any]) -> TaskId:
    try:
        return inputs.as_task(record.get("task", record.get("user")))
    except InputError as error:
        raise BadRow(str(error)) from None


def _candidates(listed: Any, dim: int, name: str) -> tuple[Candidates, list[bytes]]:
    """Checked rows, and bytes that identify each."""
    fault = BadRow(f"{name} must hold rows of {dim:,} finite numbers, or of their indices and values")
    try:
        rows = unlisted(listed, dim)
        inputs.check_entries(rows)
    except (LookupError, TypeError, ValueError, OverflowError):
        raise fault from None
    if not isinstance(rows, SparseRows):
        if rows.shape[1:] != (dim,):
            raise fault
        return rows, [row.tobytes() for row in rows]
    columns, values = rows.columns, rows.values
    if columns.ndim != 1 or values.shape != columns.shape or ((columns < 0) | (columns >= dim)).any():
        raise fault
    return rows, [columns[a:b].tobytes() + values[a:b].tobytes() for a, b in pairwise(rows.starts.tolist())]
