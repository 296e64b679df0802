"""A log in a table: likes, ratings, or with a propensity column a bandit log. Its rows stay in DuckDB."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from streamrep.adapters.logs.log import BAD_ROWS, Log, LogOptions
from streamrep.adapters.logs.protocols.held_out_likes import split_likes
from streamrep.adapters.logs.readers import table_batches
from streamrep.adapters.logs.readers.item_features import ItemTable, bare_items, named_values
from streamrep.adapters.logs.readers.table_columns import Columns, load_columns
from streamrep.core.errors import InputError
from streamrep.core.inputs import MAX_CANDIDATES
from streamrep.tables import Table, open_table
from streamrep.tables.attributes import Described, check_named, describe
from streamrep.tables.id_matching import identifiers_of, match_ids, notes_on
from streamrep.tables.roles import LOG_SHEETS, known_names, movielens_ratings
from streamrep.tables.summary import summarise_log

#: In a shorter bandit log, equal rewards may be chance.
_LEAST_FOR_CLICKS_ALONE = 30
_NAMED = 12


@contextmanager
def open_table_log(source: Any, options: LogOptions) -> Iterator[Log]:
    reading = options.for_tables()
    with open_table(
        source, known_names(reading), reading, layout=movielens_ratings, sheet=LOG_SHEETS
    ) as table:
        yield _read(table, options)


def _read(table: Table, options: LogOptions) -> Log:
    columns = load_columns(table, options)
    listed = None if options.items is None else _read_items(table, columns, options)
    described = None if listed is None else ItemTable(options, listed)
    ids = _number_items(table, columns, described)
    catalogue = bare_items(ids) if described is None else described.items(ids)
    _order_rows(table, columns)
    time = "time" if "time" in columns.values else "NULL"
    rows, users, first, last = table.one(
        f"SELECT count(*), count(DISTINCT name), min({time}), max({time}) FROM log"
    )
    batches = partial(table_batches.batches, table, columns, catalogue, len(ids))
    log = Log("table", rows, users, len(ids), catalogue.features, batches, catalogue=catalogue)
    log.name, log.described, log.worth = table.name, catalogue.described, options.worth
    log.notes, log.skipped = table.notes, Counter({BAD_ROWS: table.skipped, **table.left_out})
    log.columns, log.unused = columns.used, columns.unused
    log.notes += _look_alikes(table, "id", "items", "items") + _look_alikes(table, "name", "log", "users")
    tables = []
    if described is not None:
        log.notes += described.notes
        log.skipped["bad rows of the items table"] = described.table.skipped
        log.skipped["hidden items that are not in the log"] = sum(
            described.table.summary.left_out.values()
        ) - len(described.table.hidden)
        log.hidden = described.table.hidden
        tables.append(described.table.summary)
    if options.users is not None:
        people = describe(options.users, table.options, "users", columns.used.get("user", ())[:1])
        log.people = {str(user): row for user, row in named_values(people).items()}
        log.skipped["bad rows of the users table"] = people.skipped
        tables.append(people.summary)
        _check_people(table, log, people.name)
    check_named(table.options, tables, columns.used.get("context", ()))
    counts, span = {"rows": rows, "users": users, "items": len(ids)}, None if first is None else (first, last)
    log.files = [summary.brief() for summary in (summarise_log(table, counts, span, columns.idle), *tables)]
    _settle_kind(table, columns, log, options)
    if "reward" not in columns.used:  # a column that may be the reward would change the whole reading
        log.warnings += [note for note in log.notes if note.endswith("--reward.")]
        log.notes = [note for note in log.notes if note not in log.warnings]
    if log.unused:
        more = f" and {len(log.unused) - _NAMED:,} more" if len(log.unused) > _NAMED else ""
        hint = " If one describes the request, name it with --context." if log.kind == "bandit" else ""
        log.notes.append(
            f"Unused columns: {', '.join(f'{x!r:.40}' for x in log.unused[:_NAMED])}{more}.{hint}"
        )
    return log


def _read_items(table: Table, columns: Columns, options: LogOptions) -> Described:
    """The items table, less the hidden items that the log lacks. The log's items get that table's ids."""
    listed = describe(options.items, table.options, "items", [table.column_name("item")])
    logged = table.column(f"SELECT DISTINCT {columns.item}::VARCHAR FROM cells")
    offered = table.column("SELECT DISTINCT unnest(_offer) FROM cells") if "offer" in columns.values else []
    # A bandit log's propensities are those of its own ids, which may not be merged.
    matches = {} if "propensity" in columns.used else match_ids(logged, listed.ids, identifiers_of(listed))
    renamed = {old: str(new) for old, (new, _) in matches.items()}
    if renamed:
        table.db.execute(
            "CREATE TABLE renamed AS SELECT unnest(?) AS was, unnest(?) AS becomes",
            [list(renamed), list(renamed.values())],
        )
        item = f"{columns.item}::VARCHAR"
        table.replace({"item": f"coalesce(becomes, {item})"}, f"LEFT JOIN renamed ON was = {item}", "text")
        table.notes += notes_on(matches)
        columns.item = "item"
    present = {renamed.get(item, item) for item in (*logged, *offered)}
    return listed.without([item for item in listed.hidden if str(item) not in present])


def _order_rows(table: Table, columns: Columns) -> None:
    """Make the table `log`. Likes and ratings are judged by user, so those of nobody go to `anonymous`."""
    values = ", ".join(f"{sql} AS {name}" for name, sql in columns.values.items())
    rows = f"SELECT code, {values} FROM cells JOIN items ON items.id = {columns.item}::VARCHAR"
    nobody = "false" if "propensity" in columns.used else f"{columns.values['name']} IS NULL"
    for name, condition in (("log", f"NOT ({nobody})"), ("anonymous", nobody)):
        table.db.execute(f"CREATE TABLE {name} AS {rows} WHERE {condition} ORDER BY {columns.order}")
    table.leave_out(nobody, "rows with no user, which only --save learns")
    if not table.any("true"):
        raise InputError(f"{table.name} has no row with a user, and a history is judged user by user")
    table.db.execute("DROP TABLE cells")


def _settle_kind(table: Table, columns: Columns, log: Log, options: LogOptions) -> None:
    least, most = table.one("SELECT min(reward), max(reward) FROM log")
    bandit = "propensity" in columns.used
    alike = least == most > 0 and (not bandit or (log.users > 0 and log.rows >= _LEAST_FOR_CLICKS_ALONE))
    if alike or options.liked is not None or ("kind" in columns.values and not bandit):
        if not log.users:
            raise InputError(f"--liked ranks items for each user, and {table.name} names no user")
        if options.liked is None and "kind" not in columns.values:
            reason = f"Every reward is {most:g}" if "reward" in columns.used else "There is no reward column"
            log.notes.append(f"{reason}, so the log is evaluated as a history of likes.")
        log.kind = "likes"
        split_likes(table, columns, log, options)
    elif not bandit:
        log.kind = "ratings"
        table_batches.group_ratings(table, log)
    elif least == most:
        log.warnings.append(f"Every reward is {most:g}, so every policy earns that.")
    if log.kind != "likes" and log.catalogue and (unseen := len(log.catalogue.ids) - log.items):
        log.notes.append(f"Items that are listed but not in the log ({unseen:,}) are never offered.")
    if log.kind != "bandit":
        log.history = partial(table_batches.write_history, table, columns, names=("log", "anonymous"))


def _number_items(table: Table, columns: Columns, described: ItemTable | None) -> list[str | int]:
    """Number the items that were shown or on offer in the order of their ids, so that 9 comes before 10."""
    item = f"{columns.item}::VARCHAR"
    offered = "UNION SELECT unnest(_offer) FROM cells" if "offer" in columns.values else ""
    if described is not None:
        table.db.execute("CREATE TABLE described AS SELECT unnest(?::VARCHAR[]) id", [list(described.places)])
        table.reject(f"{item} NOT IN (FROM described)", "item", f"is not an item of {described.name}")
        if offered:
            strays = (
                "SELECT row FROM (SELECT row, unnest(_offer) id FROM cells) ANTI JOIN described USING (id)"
            )
            table.reject(f"row IN ({strays})", "candidates", f"holds an id that is not in {described.name}")
    table.db.execute(
        "CREATE TABLE items AS SELECT id, row_number() OVER (ORDER BY length(id), id) - 1 AS code "
        f"FROM (SELECT DISTINCT {item} AS id FROM cells {offered})"
    )
    (count,) = table.one("SELECT count(*) FROM items")
    if not count:
        raise InputError(f"{table.name} has no rows{' but bad ones' if table.skipped else ''}")
    if count > MAX_CANDIDATES:
        raise InputError(f"{table.name} has {count:,} different items; the limit is {MAX_CANDIDATES:,}")
    whole = table.type("item") in ("integer", "float")
    ids = table.db.execute(
        f"SELECT id, {whole} AND id = try_cast(id AS HUGEINT)::VARCHAR FROM items ORDER BY code"
    )
    return [int(one) if integer else one for one, integer in ids.fetchall()]


def _check_people(table: Table, log: Log, name: str) -> None:
    query = "SELECT count(DISTINCT name) FROM log WHERE name IN (SELECT unnest(?::VARCHAR[]))"
    (described,) = table.db.execute(query, [list(log.people)]).fetchall()[0]
    if not described:
        raise InputError(f"{name} describes none of the users of {table.name}")
    log.notes.append(f"{name} describes {described:,} of the {log.users:,} users.")


def _look_alikes(table: Table, column: str, source: str, noun: str) -> list[str]:
    """A note on ids that differ only in case, in how accents are stored, or by a final `.0`."""
    found = table.db.sql(
        f"SELECT min(id), max(id) FROM (SELECT DISTINCT {column} AS id FROM {source}) "
        "GROUP BY lower(nfc_normalize(regexp_replace(id, '[.]0*$', ''))) "
        "HAVING count(*) > 1 ORDER BY 1 LIMIT 1"
    )
    return [f"Ids are exact text, so {a!a:.60} and {b!a:.60} are two {noun}." for a, b in found.fetchall()]
