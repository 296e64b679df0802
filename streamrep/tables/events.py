"""Bring the loaded rows of a log of orders or events to one row for each choice that a user made."""

from typing import NamedTuple

from streamrep.core.errors import InputError
from streamrep.core.text import fold
from streamrep.tables.kinds import Meaning, meaning_of
from streamrep.tables.names import NAMES, ORDER_STATUS, is_among
from streamrep.tables.numbers import is_gap, read_numbers
from streamrep.tables.returns import counts_units, net_returns
from streamrep.tables.sql import FOOTERS, literals
from streamrep.tables.table import Table
from streamrep.tables.times import Times, read_times

#: The roles that are compared as they are read, and so have no part in a row's fingerprint.
COMPARED = ("user", "item", "reward", "time", "date", "kind")

#: What exports write in the place of an id that they lack.
_UNSET = {"user": ["(not set)", "guest", "anonymous", "null"]} | {
    role: ["(not set)"] for role in ("item", "title", "order")
}
#: The lines of an invoice that are no products, by their description.
_CHARGES = (
    *(
        "postage",
        "dotcom postage",
        "carriage",
        "shipping",
        "delivery",
        "discount",
        "manual",
        "samples",
        "tip",
    ),
    *("bank charges", "amazon fee", "cruk commission", "adjust bad debt"),
)
MAX_KINDS = 1_000


class Events(NamedTuple):
    """SQL for the rows' times and rewards. Each is None if the log has none."""

    times: Times | None
    reward: str | None


class _Kinds:
    """The kinds of event in a log, by their meaning. A cell may list several, as in `view|buy`."""

    def __init__(self, table: Table) -> None:
        self._cell = table.text("kind") if "kind" in table.roles else "NULL::VARCHAR"
        query = f"SELECT {self._cell} FROM cells GROUP BY 1 ORDER BY count(*) DESC, 1 LIMIT {MAX_KINDS}"
        cells = table.column(query) if "kind" in table.roles else []
        self._parts = {cell: cell.split("|") for cell in cells if cell is not None}
        self._worthy = set(map(fold, table.options.kinds))

    def meant(self, *meanings: Meaning | None, unnamed: bool = False) -> list[str]:
        """The cells with these meanings. With `unnamed`, only those to which the caller gives no worth."""
        return [
            cell
            for cell, parts in self._parts.items()
            if all(meaning_of(x) in meanings and not (unnamed and fold(x) in self._worthy) for x in parts)
        ]

    def among(self, cells: list[str]) -> str:
        return f"coalesce({self._cell} IN {literals(cells)}, false)" if cells else "false"


def clean_events(table: Table) -> Events:
    """Fill in what the table leaves implied, drop what shows no choice, and take back what was returned.

    The roles `user` and `item` must be loaded. A row may have no user afterwards, but each has an item.
    """
    kinds = _Kinds(table)
    _clear_placeholders(table)
    _restore_integers(table)
    _fill_orders(table)
    _fill_ids(table)
    sales = kinds.meant("purchase") or {"order", "quantity"} & set(table.roles)
    returned = kinds.among(kinds.meant("return") if sales else [])
    if {"kind", "order", "quantity"} & set(table.roles):
        whole_order = f'{returned} AND "order" IS NOT NULL' if "order" in table.roles else "false"
        table.leave_out(f"item IS NULL AND NOT ({whole_order})", "rows with no item")
    else:
        table.require("item")
    if "user" in table.roles:
        footer = f"lower({table.text('item')}) IN {FOOTERS} AND row = (SELECT max(row) FROM cells)"
        table.reject(f'"user" IS NULL AND {footer}', "item", "ends the table, and is no id; remove that row")
    if "order" in table.roles and "quantity" in table.roles:
        for role in {"title", "description"}.intersection(table.roles):
            charge = f"lower({table.text(role)}) IN {literals(_CHARGES)}"
            table.leave_out(charge, "lines of postage, fees or discounts")
    _settle_rewards(table, kinds, returned)
    if "reward" not in table.roles or counts_units(table):
        neutral = kinds.meant("neutral", unnamed=True)
        listed = ", ".join(f"{kind!r:.40}" for kind in neutral[:5])
        table.leave_out(kinds.among(neutral), f"events that show no liking, such as {listed}")
    times = read_times(table)
    browsed = kinds.meant("view", "interest", "like", "dislike", "rating", "neutral")
    browsed += kinds.meant(None) if kinds.meant("purchase") else []
    net_returns(table, times, returned, kinds.among(browsed))
    table.leave_out("item IS NULL", "rows with no item")
    if table.left_out and not table.any("true"):
        counts = "; ".join(f"{reason} ({count:,})" for reason, count in table.left_out.items())
        raise InputError(f"{table.name} has no rows but those that are left out: {counts}")
    return Events(times, read_numbers(table, "reward") if "reward" in table.roles else None)


def _clear_placeholders(table: Table) -> None:
    unset = {
        role: f'strlen("{role}") < 10 AND lower("{role}") IN {literals(cells)}'
        for role, cells in _UNSET.items()
        if role in table.roles and table.type(role) == "text"
    }
    if unset and table.any(" OR ".join(f"({test})" for test in unset.values())):
        table.replace({role: f'if({test}, NULL, "{role}")' for role, test in unset.items()})


def _restore_integers(table: Table) -> None:
    """pandas writes a column of integers that has gaps as 17850.0."""
    for role in ("user", "item"):
        if role in table.roles and table.type(role) == "text" and table.any(f'"{role}" IS NULL'):
            floats = f"""bool_and(regexp_full_match("{role}", '\\d{{1,15}}\\.0'))"""
            if table.one(f"SELECT {floats} FROM cells")[0]:
                table.replace({role: f'left("{role}", -2)'})


def _fill_orders(table: Table) -> None:
    """Exports write what holds for a whole order on its first line alone."""
    if "order" not in table.roles:
        return
    roles = [
        role
        for role in table.roles
        if role in ("user", "time", "date") or is_among(table.column_name(role), ORDER_STATUS)
        if table.any(f'"{role}" IS NULL AND "order" IS NOT NULL')
    ]
    if roles:
        shared = ", ".join(f'if(min("{x}") = max("{x}"), min("{x}"), NULL) AS "{x}"' for x in roles)
        table.replace(
            {role: f'coalesce(cells."{role}", orders."{role}")' for role in roles},
            f'LEFT JOIN (SELECT "order", {shared} FROM cells GROUP BY 1) AS orders USING ("order")',
        )


def _fill_ids(table: Table) -> None:
    """A title stands in for a missing item. A visitor is the one user who signed in there, or else a user."""
    if "title" in table.roles and table.any("item IS NULL AND title IS NOT NULL"):
        table.replace({"item": f"coalesce({table.text('item')}, {table.text('title')})"}, kind="text")
    if {"user", "visitor"} <= set(table.roles) and table.any('"user" IS NULL AND visitor IS NOT NULL'):
        user = table.text("user")
        table.replace(
            {"user": f"coalesce({user}, signed_in, {table.text('visitor')})"},
            f"LEFT JOIN (SELECT visitor, min({user}) AS signed_in FROM cells GROUP BY 1 "
            f"HAVING min({user}) = max({user})) USING (visitor)",
            kind="text",
        )
        table.notes.append(
            f"Where {table.column_name('user')!r} is empty, {table.column_name('visitor')!r} tells the user."
        )


def _settle_rewards(table: Table, kinds: _Kinds, returned: str) -> None:
    """Leave out the rows that lack a reward, unless whole kinds of event do. Then the kinds count instead."""
    if "reward" not in table.roles:
        return
    name, named = table.column_name("reward"), table.options.named("reward")
    unrated = is_gap(table, "reward")
    if not named and not is_among(name, NAMES["reward"][0]):  # an event's value
        unrated = f"({unrated} OR NOT {kinds.among(kinds.meant('rating'))})"
    if not table.any(unrated):
        return
    if not named and not table.any(f"NOT {unrated}"):
        del table.roles["reward"]
    elif not named and "kind" in table.roles and _has_unrated_kind(table, unrated):
        table.replace({"reward": f"if({unrated}, NULL, reward)"})
        rating = read_numbers(table, "reward", required=False)
        middle = f"(SELECT (min({rating}) + max({rating})) / 2 FROM cells)"
        table.leave_out(f"{rating} < {middle}", "ratings below the middle of their scale")
        table.notes.append(
            f"Only some kinds of event have a cell in {name!r}, so rows count by their kind. "
            f"To learn the ratings alone, name that column with {table.options.spell('reward')}."
        )
        del table.roles["reward"]
    else:
        table.leave_out(f"{unrated} AND NOT {returned}", f"rows with nothing in {name!r}")


def _has_unrated_kind(table: Table, unrated: str) -> bool:
    return bool(table.column(f"SELECT 1 FROM cells GROUP BY kind HAVING bool_and({unrated}) LIMIT 1"))
