"""The columns of a log in a table: which has each role, and whether its cells are fit for that."""

import re
from dataclasses import dataclass, field

from streamrep.adapters.logs.log import NO_USER, LogOptions
from streamrep.core.errors import InputError
from streamrep.core.inputs import MAX_TASK_LENGTH
from streamrep.core.text import fold
from streamrep.evaluation.offpolicy import MIN_PROPENSITY
from streamrep.tables import Table
from streamrep.tables.columns import Attribute, read_column
from streamrep.tables.events import COMPARED, MAX_KINDS, clean_events
from streamrep.tables.kinds import usual_worth
from streamrep.tables.names import is_among, plain
from streamrep.tables.numbers import read_numbers
from streamrep.tables.roles import (
    Roles,
    find_details,
    find_item,
    find_named,
    find_reward,
    find_role,
    read_ids,
    settle_roles,
    unnumbered,
)
from streamrep.tables.sql import literal, literals
from streamrep.tables.times import read_times


@dataclass(slots=True, eq=False)
class Columns:
    """SQL over the table `cells`, whose bad rows are gone.

    Attributes:
        values: What each column of the ordered log is selected by: always `name`, `reward` and `propensity`,
            and where the table has them `time`, `kind`, `position`, `offer` and one for each of `context`.
        item: The item's id, in the type that the table holds.
        used: For the report, each role's column names.
        idle: The roles that were loaded and did not serve.
    """

    values: dict[str, str]
    item: str
    order: str = "row"
    context: dict[str, Attribute] = field(default_factory=dict)
    used: dict[str, list[str]] = field(default_factory=dict)
    unused: list[str] = field(default_factory=list)
    idle: list[str] = field(default_factory=list)


def load_columns(table: Table, options: LogOptions) -> Columns:
    roles = _find_roles(table, options)
    bandit, several = "propensity" in roles, [role for role in roles if role.startswith("reward")]
    table.load(roles, None if bandit else (*COMPARED, *several), each="item")
    _combine_users(table)
    spellings = _spellings(table, list(options.worth)) if options.worth and "kind" in roles else []
    if bandit:
        times, reward = read_times(table), read_numbers(table, "reward") if "reward" in roles else None
    else:
        times, reward = clean_events(table)
    name = f"{read_ids(table, 'user', required=False)}::VARCHAR" if "user" in roles else "NULL::VARCHAR"
    rewards = _reward(table, options, spellings) if reward is None else {"reward": reward}
    values = {"name": name, **rewards, "propensity": "1.0::DOUBLE"}
    columns = Columns(values, read_ids(table, "item"))
    if times:
        columns.order, values["time"] = f"{times.sql}, row", f"{times.sql} / {times.per_second}"
    if bandit:
        _read_choices(table, columns)
    else:
        values["rest"] = "_rest"
    # These are loaded on the chance that they will serve.
    serves = {role: role in values for role in ("position", "time", "kind")}
    serves["date"] = times is not None and "date" in times.roles
    columns.idle = [role for role in serves if not serves[role]]
    for role, places in table.roles.items():
        if role not in columns.idle:
            columns.used.setdefault(unnumbered(role), []).extend(table.header[place] for place in places)
    taken = {name for names in columns.used.values() for name in names}
    unused = [table.header[at] for at in table.unused()] + [table.column_name(role) for role in table.roles]
    columns.unused = [name for name in dict.fromkeys(unused) if name not in taken]
    return columns


def _find_roles(table: Table, options: LogOptions) -> Roles:
    """The places of each role's columns. A role that several have, each for itself, is numbered."""
    named = table.options.named
    found = {"item": find_item(table), **{role: find_role(table, role) for role in ("propensity", "time")}}
    bandit = bool(found["propensity"])
    for name in ("context", "candidates", "position"):
        if named(name) and not bandit:
            raise InputError(f"--{name} is for a bandit log, and {table.name} has no propensity column")
    if not options.worth:
        if bandit and named("kind"):
            raise InputError("--kind needs --worth, as in --worth click=1 --worth purchase=20")
        found["kind"] = [] if bandit else find_role(table, "kind")
        found["reward"] = find_reward(table, found["kind"], bandit)
    elif named("reward"):
        raise InputError("--worth and --reward each say what the reward is; give one")
    elif not named("kind") and all(is_among(kind, tuple(table.header)) for kind in options.worth):
        found |= {f"reward{at}": _place(table, "reward", kind) for at, kind in enumerate(options.worth)}
    else:
        found["kind"] = find_role(table, "kind", required=True)
    found["candidates"] = find_role(table, "candidates")
    if bandit and not is_among("position", named("context") or ()):
        found["position"] = find_role(table, "position")
    found |= _find_users(table, options, bandit)
    roles = settle_roles(table, found, {} if bandit else find_details(table, found))
    outcomes = {
        at: x for x, places in roles.items() for at in places if not x.startswith(("user", "time", "date"))
    }
    for number, place in enumerate(dict.fromkeys(find_role(table, "context"))):
        if place in outcomes:
            role = unnumbered(outcomes[place])
            raise InputError(f"{table.name}: {table.header[place]!r} cannot be both the {role} and context")
        roles[f"context{number}"] = [place]
    return roles


def _place(table: Table, role: str, name: str) -> list[int]:
    return [place for place in [find_named(table, role, name)] if place is not None]


def _find_users(table: Table, options: LogOptions, bandit: bool) -> Roles:
    """Several `--user` options, or the Open Bandit Dataset's features, together tell one user."""
    if len(options.user) > 1:
        users = [_place(table, "user", name) for name in options.user]
    elif places := find_role(table, "user", not bandit, tiers=1 if bandit else None):
        users = [places]
    else:
        traits = sorted((plain(name), place) for place, name in enumerate(table.header))
        users = [[place] for name, place in traits if re.fullmatch(r"userfeature\d+", name)]
        table.notes.append(
            "No column names the user, so rows with the same user features count as one user."
            if users
            else f"No column names the user, {NO_USER}. Name one with --user."
        )
    return {f"user{number or ''}": places for number, places in enumerate(users)}


def _combine_users(table: Table) -> None:
    roles = [role for role in table.roles if role.startswith("user")]
    if len(roles) > 1:
        names = [f"{read_ids(table, role, False, MAX_TASK_LENGTH // len(roles))}::VARCHAR" for role in roles]
        parts = ", ".join(f"replace(coalesce({name}, ''), '|', '\\|')" for name in names)
        table.replace({"user": f"concat_ws('|', {parts})"}, kind="text")


def _reward(table: Table, options: LogOptions, spellings: list[list[str]]) -> dict[str, str]:
    """The worth of the row's list of kinds of event, or for a plain like 1."""
    values = {}
    if "kind" in table.roles and not options.worth:
        cell = table.text("kind")
        kinds = table.column(f"SELECT DISTINCT {cell} FROM cells WHERE kind IS NOT NULL LIMIT {MAX_KINDS}")
        disliked = literals(kind for kind in kinds if usual_worth(kind) < 0)
        liked = f"if(coalesce({cell} IN {disliked}, false), 0, 1)::DOUBLE"
        return {"kind": f"[{cell}]", "reward": liked}
    if "kind" in table.roles:
        terms = [f"list_has_any({table.members('kind')}, {literals(ways)})::DOUBLE" for ways in spellings]
        listed = (f"if({x} > 0, [{literal(kind)}], [])" for x, kind in zip(terms, options.worth, strict=True))
        values["kind"] = f"flatten([{', '.join(listed)}])"
    else:
        terms = [read_numbers(table, f"reward{at}", required=False) for at in range(len(options.worth))]
    products = (
        f"coalesce({term}, 0) * {x!r}::DOUBLE" for term, x in zip(terms, options.worth.values(), strict=True)
    )
    return values | {"reward": f"({' + '.join(products) or '1.0::DOUBLE'})"}


def _spellings(table: Table, kinds: list[str]) -> list[list[str]]:
    """How the table writes each of these kinds of event."""
    query = f"SELECT DISTINCT unnest({table.members('kind')}) FROM cells ORDER BY 1 LIMIT {MAX_KINDS}"
    written = list(filter(None, table.column(query)))
    spellings = [[one for one in written if fold(one) == fold(kind)] for kind in kinds]
    for kind in (kind for kind, found in zip(kinds, spellings, strict=True) if not found):
        raise InputError(
            f"--worth names {kind!r}, but the column {table.column_name('kind')!r} holds only "
            + ", ".join(f"{one!r:.40}" for one in written[:10])
        )
    if others := [one for one in written if fold(one) not in map(fold, kinds)]:
        table.notes.append(f"--worth does not name {', '.join(map(repr, others[:10]))}, which earn 0.")
    return spellings


def _read_choices(table: Table, columns: Columns) -> None:
    """What only a bandit log has."""
    values = columns.values
    values["propensity"] = read_numbers(table, "propensity")
    table.reject(
        f"{values['propensity']} NOT BETWEEN {MIN_PROPENSITY} AND 1",
        "propensity",
        "is not a propensity: it must be above 0 and at most 1",
    )
    choices = str(table.one("SELECT count(DISTINCT item) FROM cells")[0])
    if "candidates" in table.roles:
        table.require("candidates")
        members = table.members("candidates")
        if table.type("item") in ("integer", "float"):
            members = f"list_transform({members}, lambda id: regexp_replace(id, '[.]0$', ''))"
        table.db.execute(
            "ALTER TABLE cells ADD COLUMN _offer VARCHAR[]; "
            f"UPDATE cells SET _offer = list_sort(list_distinct({members}))"
        )
        absent = f"NOT list_contains(_offer, {columns.item}::VARCHAR)"
        table.reject(absent, "item", f"is not among the row's {table.column_name('candidates')!r}")
        values["offer"], choices = "_offer", "len(_offer)"
    if "position" in table.roles:
        place = f"try_cast({table.text('position')} AS DOUBLE)"
        place = f"({place} - {int(not table.any(f'{place} = 0'))})"
        unfit = f"NOT coalesce({place} = floor({place}) AND {place} BETWEEN 0 AND {choices} - 1, false)"
        problem = "is not a place in a slate of the row's candidates, counted from 0 or from 1"
        if not table.options.named("position") and table.any(unfit):
            table.notes.append(f"The column {table.column_name('position')!r} has a cell that {problem}.")
        else:
            table.reject(unfit, "position", problem)
            values["position"] = f"{place}::BIGINT"
    for role in (role for role in table.roles if role.startswith("context")):
        name, ways = table.column_name(role), ("text", "categorical", "tags")
        declared = next((way for way in ways if is_among(name, table.options.named(way) or ())), None)
        attribute = read_column(table, role, declared)
        columns.context[role], values[role] = attribute, attribute.sql
