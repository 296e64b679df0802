"""Ways through the ordered rows of a table, which DuckDB holds as `log`, a batch at a time."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import groupby, pairwise
from operator import itemgetter
from pathlib import Path
from typing import Any

import numpy as np

from streamrep.adapters.logs.log import Items, Log
from streamrep.adapters.logs.readers.table_columns import Columns
from streamrep.core.types import Candidates, Indices
from streamrep.evaluation.candidate_policies import RequestContext, Rows
from streamrep.evaluation.ratings import Rater, take
from streamrep.recommender.catalogue.named_values import Values, as_values
from streamrep.tables import Table
from streamrep.tables.sql import literal

_BATCH = 16_384
#: About how many candidates' ids a batch may hold.
_OFFERED = 500_000


class _Taken(Sequence[Candidates]):
    """Each row's candidates, which would fill the memory if a whole batch's were taken at once."""

    def __init__(self, features: Candidates, items: list[Indices]) -> None:
        self._features, self._items = features, items

    def __len__(self) -> int:
        return len(self._items)

    def __getitem__(self, row: Any) -> Any:
        return take(self._features, self._items[row])


def batches(
    table: Table, columns: Columns, catalogue: Items, count: int, name: str = "log"
) -> Iterator[Rows]:
    """The rows of `name`, which has the columns of `log`. A batch ends with a whole slate."""
    everything, size, start = np.arange(count), _BATCH, 0
    features, numbers = take(catalogue.rows, everything), {str(x): at for at, x in enumerate(catalogue.ids)}
    if "offer" in columns.values:
        size = int(min(max(_OFFERED / table.one("SELECT avg(len(offer)) FROM log")[0], 64), size))
    while length := len((part := _slice(table, name, start, size))["code"]):
        request_contexts = _request_contexts(part, columns)
        if length == size:
            length = (
                max(
                    (row for row, request_context in enumerate(request_contexts) if request_context.depth),
                    default=0,
                )
                or size
            )
        names, codes, rewards = (part[column][:length].tolist() for column in ("name", "code", "reward"))
        items: list[Indices] = [everything] * length
        candidates: Sequence[Candidates] = [features] * length
        if "offer" in part:
            items = [np.array([numbers[one] for one in offer]) for offer in part["offer"][:length]]
            candidates = _Taken(features, items)
            codes = [offer.tolist().index(code) for offer, code in zip(items, codes, strict=True)]
        yield Rows(
            names,
            candidates,
            items,
            codes,
            rewards,
            part["propensity"][:length],
            [1.0] * length,
            request_contexts[:length],
        )
        start += length


def _request_contexts(part: dict[str, Any], columns: Columns) -> list[RequestContext]:
    contexts = _contexts(part, columns)
    if "position" not in part:
        return [RequestContext(context) for context in contexts] if columns.context else []
    positions, times = part["position"].tolist(), part["time" if "time" in part else "name"].tolist()
    offers = [offer.tolist() for offer in part["offer"]] if "offer" in part else contexts
    requests = list(zip(part["name"].tolist(), contexts, offers, strict=True))
    heads, taken = [], set[int]()
    for row, position in enumerate(positions):
        # A slate's rows come together, from the top down or with one time.
        follows = position > positions[row - 1] or ("time" in part and times[row] == times[row - 1])
        if not (row and follows and requests[row] == requests[row - 1] and position not in taken):
            heads.append(row)
            taken.clear()
        taken.add(position)
    depths = {head: max(positions[head:end]) + 1 for head, end in pairwise([*heads, len(positions)])}
    return [
        RequestContext(contexts[row], position, depths.get(row, 0)) for row, position in enumerate(positions)
    ]


def _contexts(part: dict[str, Any], columns: Columns) -> Sequence[Values | None]:
    if not columns.context:
        return [None] * len(part["code"])
    names = [attribute.name for attribute in columns.context.values()]
    text = [attribute.name for attribute in columns.context.values() if attribute.kind == "text"]
    cells = [
        attribute.values([x.tolist() if isinstance(x, np.ndarray) else x for x in part[role].tolist()])
        for role, attribute in columns.context.items()
    ]
    return [
        as_values(dict(zip(names, row, strict=True)), "context", text) for row in zip(*cells, strict=True)
    ]


def group_ratings(table: Table, log: Log) -> None:
    """Put each user's ratings together, with users in order of their first."""
    table.db.execute(
        "CREATE TABLE firsts AS SELECT name, min(rowid) AS first FROM log GROUP BY name; "
        "CREATE TABLE rated AS SELECT name, code, reward FROM log JOIN firsts USING (name) "
        "ORDER BY first, code, log.rowid"
    )
    log.raters = partial(_raters, table)
    distinct = sum(len(rater.items) for rater in _raters(table))
    log.skipped["earlier ratings of an item that the user rated again"] = log.rows - distinct
    if distinct < log.users * log.items:
        log.notes.append(
            "Users did not all rate every item, so the result holds only among items that users picked "
            "for themselves. --liked ranks the whole catalogue instead."
        )


def _raters(table: Table) -> Iterator[Rater]:
    for name, codes, rewards in by_user(table, "rated", "reward"):
        latest = np.append(codes[1:] != codes[:-1], True)
        yield Rater(name, codes[latest], rewards[latest])


def by_user(table: Table, name: str, column: str) -> Iterator[tuple[str, Any, Any]]:
    """Each user's items and one more column, from a table in which a user's rows are together."""

    def runs() -> Iterator[tuple[str, Any, Any]]:
        for start in range(0, table.one(f"SELECT count(*) FROM {name}")[0], _BATCH):
            part = _slice(table, name, start, _BATCH)
            users = part["name"]
            for a, b in pairwise([0, *(np.flatnonzero(users[1:] != users[:-1]) + 1).tolist(), len(users)]):
                yield users[a], part["code"][a:b], part[column][a:b]

    for user, pieces in groupby(runs(), itemgetter(0)):  # several, where they cross the edge of a batch
        _, codes, values = zip(*pieces, strict=True)
        yield user, np.concatenate(codes), np.concatenate(values)


def write_history(table: Table, columns: Columns, path: Path, names: Sequence[str]) -> int:
    """Write these tables' rows as the Parquet file that `warm_start` would be given, and count them."""
    kept = [
        "name AS user",
        "id AS item",
        *(column for column in ("time", "rest") if column in columns.values),
    ]
    kept += [
        sql for role, sql in (("reward", "reward"), ("kind", "unnest(kind) AS kind")) if role in columns.used
    ]
    rows = " UNION ALL ".join(
        f"SELECT *, {at} AS part, rowid AS place FROM {x}" for at, x in enumerate(names)
    )
    (count,) = table.one(
        f"COPY (SELECT {', '.join(kept)} FROM ({rows}) JOIN items USING (code) "
        f"ORDER BY part, place) TO {literal(str(path))} (FORMAT parquet)"
    )
    return int(count)


def _slice(table: Table, name: str, start: int, size: int) -> dict[str, Any]:
    return table.db.execute(f"FROM {name} WHERE rowid >= {start} AND rowid < {start + size}").fetchnumpy()
