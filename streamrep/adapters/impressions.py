"""A folder's log as one flat table: a row for each place that was shown, with its rewards."""

import json
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

import duckdb

from streamrep.core.errors import InputError, StateError
from streamrep.serving.shards.shard import count_in, path_of
from streamrep.storage import log_check, segments
from streamrep.storage.decision_log import Record
from streamrep.tables.sql import identifier, literal, literals, location
from streamrep.tables.writer import FORMULA_STARTS, check_csv_path

_TEXT = "user", "placement", "strategy", "arm", "item", "context"
_PLACES = {"time": "DOUBLE", "slate": "BIGINT", "id": "BIGINT", "place": "INTEGER", "propensity": "DOUBLE"}
_PLACES |= {"pinned": "BOOLEAN", "default_reward": "DOUBLE"} | dict.fromkeys(_TEXT, "VARCHAR")
_REWARDS = {"id": "BIGINT", "kind": "INTEGER", "worth": "DOUBLE", "time": "DOUBLE"}
#: `slate` is the latest of its shard that came before the erasure.
_ERASED = {"user": "VARCHAR", "slate": "BIGINT"}
_FORMATS = {".parquet": "FORMAT parquet", ".csv": "FORMAT csv, HEADER"}


def export(folder: Path, target: Path) -> int:
    """Replace `target`, a Parquet or CSV file. The service may be running. Returns the number of rows."""
    if (form := _FORMATS.get(target.suffix.lower())) is None:
        raise InputError(f"--to must end in .parquet or .csv, and {target.name} does not")
    check_csv_path(target)
    count = count_in(folder)
    logs = [path_of(folder, shard, count) for shard in range(count)] if count else [folder]
    if not all((log / segments.ACTIVE).is_file() for log in logs):
        raise InputError(f"{folder} is not a service's folder: it has no {segments.ACTIVE}")
    with tempfile.TemporaryDirectory(".tmp", f".{target.name}.", target.parent) as name:
        scratch, kinds = Path(name), dict[str, int]()
        tables = {"places": _PLACES, "rewards": _REWARDS, "erased": _ERASED}
        for shard, log in enumerate(logs):
            with (
                open(scratch / "places", "a") as places,
                open(scratch / "rewards", "a") as rewards,
                open(scratch / "erased", "a") as erased,
            ):
                _flatten(log, shard, len(logs), kinds, places, rewards, erased)
        with duckdb.connect(config={"temp_directory": name}) as database:
            for table, columns in tables.items():
                source = f"read_ndjson({location(scratch / table)}, columns = {columns})"
                database.execute(f"CREATE VIEW {table} AS FROM {source}")
            query, written = _query(kinds, len(logs), inert="csv" in form), literal(str(scratch / "table"))
            [(rows,)] = database.execute(f"COPY ({query}) TO {written} ({form})").fetchall()
        (scratch / "table").replace(target)
    return int(rows)


def _flatten(
    log: Path,
    shard: int,
    shards: int,
    kinds: dict[str, int],
    places: IO[str],
    rewards: IO[str],
    erased: IO[str],
) -> None:
    """A kind's reward has the worth that the kind had at the time."""
    settings, ahead, slate = Record(), 0.0, -1
    for line in _lines(log):
        kind, time = line["type"], line.get("time", 0.0) - ahead
        if kind in ("header", "configure"):
            settings |= line
            for name in settings.get("rewards") or ():
                kinds.setdefault(name, len(kinds))
        elif kind == "set_clock":
            ahead = line["ahead"]
        elif kind in ("recommend", "decision", "choice"):
            shown = line.get("shown") or [[line["id"], line.get("item", line["index"]), line["propensity"]]]
            slate, user = slate if line.get("place") else shown[0][0], line.get("user", line.get("task"))
            common = {name: line.get(name) for name in ("placement", "arm")} | {
                "time": time,
                "slate": slate * shards + shard,
                "user": _text(user),
                "strategy": line.get("strategy", "bestsellers" if line.get("bestsellers") else "personal"),
                "context": line.get("context") and json.dumps(line["context"], ensure_ascii=False),
                "default_reward": settings.get("default_reward"),
            }
            for place, (id, item, propensity) in enumerate(shown, line.get("place", 0)):
                own = {
                    "id": id * shards + shard,
                    "place": place,
                    "item": _text(item),
                    "propensity": propensity,
                }
                print(json.dumps(common | own | {"pinned": str(item) in line.get("pin", ())}), file=places)
        elif kind in ("reward", "late_reward"):
            given, number = line["reward"], None
            if isinstance(given, str):
                number, given = kinds[given], line.get("amount", settings["rewards"][given])
            reward = {
                "id": line["id"] * shards + shard,
                "kind": number,
                "worth": given,
                "time": float(line["sent" if "sent" in line else "time"]) - ahead,
            }
            print(json.dumps(reward), file=rewards)
        elif kind == "erase_user":  # the log keeps their lines until the next checkpoint
            print(json.dumps({"user": str(line["user"]), "slate": slate * shards + shard}), file=erased)


def _lines(log: Path) -> Iterator[Record]:
    paths = segments.log_files(log)
    for path in paths:
        try:
            for line in log_check.lines_of(path, active=path.name == segments.ACTIVE):
                if not line.intact:
                    raise StateError(f"{path} is damaged at byte {line.start:,}; run streamrep check {log}")
                yield json.loads(line.text)
        except FileNotFoundError:
            break
    if segments.log_files(log) != paths:
        raise StateError(f"{log} began a new segment of its log while it was read; run this again")


def _query(kinds: dict[str, int], shards: int, inert: bool) -> str:
    """In a CSV file, an apostrophe keeps a spreadsheet from running text as a formula."""
    text = {
        name: f"""if(p."{name}"[1] IN {literals(FORMULA_STARTS)}, '''' || p."{name}", p."{name}")"""
        if inert
        else f'p."{name}"'
        for name in _TEXT
    }
    sums = "".join(f", sum(worth) FILTER (kind = {n}) AS kind{n}" for n in kinds.values())
    by_kind = "".join(
        f", coalesce(kind{n}, 0) AS {identifier(f'reward_{name}')}" for name, n in kinds.items()
    )
    return f"""
        SELECT make_timestamp((1e6 * p.time)::BIGINT) AS time, slate, p.id, {text["user"]} AS "user",
            {text["placement"]} AS placement, {text["strategy"]} AS strategy, {text["arm"]} AS arm, place,
            {text["item"]} AS item, pinned, propensity, {text["context"]} AS context,
            coalesce(total, default_reward) AS reward,
            make_timestamp((1e6 * first)::BIGINT) AS rewarded_at {by_kind}
        FROM places p
        LEFT JOIN (SELECT id, sum(worth) AS total, min(time) AS first {sums} FROM rewards GROUP BY id) r
            ON r.id = p.id
        WHERE NOT EXISTS (
            FROM erased e WHERE e."user" = p."user"
                AND e.slate >= p.slate AND (e.slate - p.slate) % {shards} = 0
        )
        ORDER BY p.time, slate, place
    """


def _text(value: Any) -> str | None:
    return None if value is None else str(value)
