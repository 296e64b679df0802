"""A history with times, as a stream whose ties and items' numbers are in a random order."""

import numpy as np

from streamrep.adapters.logs.log import Log, LogOptions, Timeline
from streamrep.adapters.logs.readers.table_columns import Columns
from streamrep.evaluation.live import Stream
from streamrep.tables import Table


def read_timeline(
    table: Table, columns: Columns, log: Log, options: LogOptions, liked: str, since: float
) -> Timeline:
    """`liked` is the SQL that tells a like, and the rows before `since` are the history."""
    assert log.catalogue is not None
    kept = ", ".join(["name", "code", "time", "reward", *sorted({"kind", "rest"} & set(columns.values))])
    table.db.execute("CREATE TABLE names AS SELECT DISTINCT name FROM log ORDER BY name")
    # A file may list an order's lines by item, which would tell a policy what comes next.
    shuffled = f"md5(concat_ws('|', name, code, time, {options.seed}))"
    rows = table.db.execute(
        f"SELECT names.rowid AS number, events.* EXCLUDE (name), {liked} AS liked "
        f"FROM (SELECT {kept}, min(rowid) AS place FROM log GROUP BY ALL) events JOIN names USING (name) "
        f"ORDER BY time, {shuffled}, place"
    ).fetchnumpy()
    order = np.arange(len(log.catalogue.ids))
    np.random.default_rng([options.seed, 4]).shuffle(order[: log.items])
    stream = Stream.of_likes(rows["number"], np.argsort(order)[rows["code"]], rows["time"])
    stream.liked[:], stream.reward[:] = rows["liked"], rows["reward"]
    spelled: dict[tuple[str, ...], tuple[str, ...]] = {}
    for row, listed in enumerate(rows.get("kind", ())):
        kinds = tuple(kind or "" for kind in listed.tolist())
        stream.kinds[row] = spelled.setdefault(kinds, kinds)
    log.skipped["rows that equal an earlier one in every field"] = log.rows - len(stream)
    rated = "kind" not in rows and bool(np.ptp(stream.reward))
    start = int(np.searchsorted(stream.time, since))
    return Timeline(stream, since, start, table.column("FROM names"), order, rated)
