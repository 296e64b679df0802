"""Returns, refunds and cancellations, and the purchases that they take back."""

import math
import re
from collections import defaultdict
from dataclasses import dataclass
from typing import Any

import numpy as np

from streamrep.tables.names import NAMES, NO, YES, is_among, plain
from streamrep.tables.numbers import any_reading, read_numbers_or_gaps
from streamrep.tables.roles import unnumbered
from streamrep.tables.sql import bound, literals
from streamrep.tables.table import Table
from streamrep.tables.times import Times

_UNDONE = "(wc-|fully[ _])?(cancell?ed|refund(ed)?|return(ed)?|void(ed)?|failed|chargeback|restocked)"
_RATINGS = "reward|rating|click|score|star|vote|like"
#: Rounding leaves no more than this share of a purchase that is wholly returned.
_NOTHING = 1e-9


@dataclass(slots=True)
class _Purchase:
    line: int
    time: float
    units: float
    kept: float


def counts_units(table: Table) -> bool:
    """Whether the reward's column is that of the quantities or the amounts."""
    names = tuple(name for role in ("quantity", "amount") for tier in NAMES[role] for name in tier)
    same = any(table.roles.get(role) == table.roles["reward"] for role in ("quantity", "amount"))
    return same or is_among(table.column_name("reward"), names)


def net_returns(table: Table, times: Times | None, returned: str, browsed: str) -> None:
    """Drop each return, and as much as it takes back of the latest purchases before it.

    Those are the purchases of its item in its order, or failing that by its user. A reward that is a
    quantity or an amount shrinks with a purchase that is partly returned.

    Args:
        returned, browsed: SQL for whether a row's kind is a return, and whether it is no purchase.
    """
    if _is_rated(table) and not table.any(returned):
        return  # a rating stands, whatever became of the purchase
    counted = _counted_reward(table)
    units = counted if counted and "quantity" not in table.roles else _number(table, "quantity")
    amount = _number(table, "amount")
    signs = [f"{units} < 0", f"{counted or 'NULL'} < 0", _is_credit_note(table)]
    if "quantity" in table.roles:  # such as "-2 kg", which is then refused below
        signs.append(f"({units} IS NULL AND regexp_matches({table.text('quantity')}, '^[-(] ?\\d'))")
    if "amount" in table.roles and table.one(f"SELECT median({amount}) > 0 FROM cells")[0]:
        signs.append(f"{amount} < 0")
    is_return = f"({returned} OR (NOT {browsed} AND coalesce({' OR '.join(signs)}, false)))"
    undone = f"(NOT {is_return} AND NOT {browsed} AND {_is_undone(table)})"
    sent_back = f"coalesce(abs({_number(table, 'returned')}), 0)"
    if counted or "quantity" in table.roles:
        nothing = f"({units} = 0 AND NOT {browsed} OR {counted or 'NULL'} = 0) AND {sent_back} = 0"
        table.leave_out(f"{nothing} AND NOT {is_return}", "lines with a quantity or an amount of 0")
    if not table.any(f"{is_return} OR {undone} OR {sent_back} > 0"):
        return
    if "quantity" in table.roles and table.any(f"{is_return} OR {sent_back} > 0"):
        units = read_numbers_or_gaps(table, "quantity")
    user, order = (table.text(role) if role in table.roles else "NULL::VARCHAR" for role in ("user", "order"))
    table.db.execute(
        f"CREATE TABLE lines AS SELECT rowid AS line, row, {user} AS who, {order} AS basket, item, "
        f"{times.sql if times else 0} AS moment, nullif(abs({units}), 0) AS units, {sent_back} AS sent_back, "
        f"{is_return} AS is_return, {undone} AS undone FROM cells WHERE NOT {browsed}"
    )
    shares = _kept_shares(_lines_involved(table))
    table.db.register("shares", {"line": np.array([*shares, -1]), "share": np.array([*shares.values(), 1.0])})
    for condition, reason in (("is_return", "returns"), ("undone", "cancelled or refunded lines")):
        table.leave_out(f"rowid IN (SELECT line FROM lines WHERE {condition})", reason)
    gone = f"rowid IN (SELECT line FROM shares WHERE share < {_NOTHING})"
    table.leave_out(gone, "purchases that were taken back")
    if counted:
        reward = f"{counted} * coalesce(share, 1)"
        table.replace({"reward": reward}, "LEFT JOIN shares ON line = cells.rowid", kind="float")
    table.db.execute("DROP TABLE lines")


def _lines_involved(table: Table) -> list[Any]:
    """The returns, and the purchases that they may take back, in time order with purchases first."""
    backs = "(FROM lines WHERE is_return OR undone)"
    return table.db.execute(
        "SELECT line, who, basket, item, moment, units, sent_back, is_return, undone FROM lines "
        f"WHERE is_return OR undone OR sent_back > 0 OR basket IN (SELECT basket FROM {backs}) "
        f"OR line IN (SELECT line FROM lines SEMI JOIN {backs} USING (who, item)) "
        "ORDER BY moment, is_return OR undone, row, line"
    ).fetchall()


def _kept_shares(lines: list[Any]) -> dict[int, float]:
    """How much is left of each purchase. A return with no quantity takes back the whole of one."""
    purchases: list[_Purchase] = []
    by_user, by_order = defaultdict[Any, list[_Purchase]](list), defaultdict[Any, list[_Purchase]](list)
    buyers = defaultdict[str, set[str]](set)
    for _, user, order, *_, is_return, _ in lines:
        if not is_return:
            buyers[order].add(user)
    for line, user, order, item, time, units, sent_back, is_return, undone in lines:
        if order is not None and len(buyers[order]) > 1:  # each user's orders are numbered apart
            order = order, user
        if not (is_return or undone):
            purchases.append(purchase := _Purchase(line, time, units or 1, max((units or 1) - sent_back, 0)))
            for stack in [by_order[order, item], by_order[order, None]] if order is not None else []:
                stack.append(purchase)
            if user is not None:
                by_user[user, item].append(purchase)
        elif item is None:
            _take_back(by_order[order, None], math.inf)
        elif is_return:
            _take_back(by_order.get((order, item), by_user[user, item]), units)
        elif (stack := by_order.get((order, item), [])) and stack[-1].time < time:
            _take_back(stack, units)  # a later line about the same order, and not the purchase itself
    return {one.line: one.kept / one.units for one in purchases if one.kept < one.units}


def _take_back(stack: list[_Purchase], units: float | None) -> None:
    while stack and (units is None or units > 0):
        latest = stack[-1]
        if latest.kept > 0:
            taken = latest.kept if units is None else min(units, latest.kept)
            latest.kept, units = latest.kept - taken, 0 if units is None else units - taken
        if latest.kept <= 0:
            stack.pop()


def _number(table: Table, role: str) -> str:
    """SQL for a column of which only the numbers matter. It refuses nothing."""
    if role not in table.roles:
        return "NULL::DOUBLE"
    number = f"try_cast({table.text(role)} AS DOUBLE)"
    if table.any(f'"{role}" IS NOT NULL AND {number} IS NULL'):
        number = any_reading(table.text(role))
    return bound(number, "if(isfinite(it), it, NULL)")


def _is_rated(table: Table) -> bool:
    return "reward" in table.roles and bool(re.search(_RATINGS, plain(table.column_name("reward"))))


def _counted_reward(table: Table) -> str | None:
    """SQL for the rewards if they are counts or amounts, by the column's name or by their long tail."""
    if "reward" not in table.roles or _is_rated(table):
        return None
    reward = read_numbers_or_gaps(table, "reward")
    (tailed,) = table.one(
        f"SELECT count(*) FILTER (x < 0) BETWEEN 1 AND count(*) / 5 AND count(DISTINCT abs(x)) > 2 "
        f"AND 5 * median(x) < max(x) + 4 * min(x) FILTER (x > 0) FROM (SELECT {reward} AS x FROM cells)"
    )
    return reward if tailed or counts_units(table) else None


def _is_credit_note(table: Table) -> str:
    """SQL for an invoice such as C536379, among ones that are plain numbers."""
    if "order" not in table.roles or "invoice" not in plain(table.column_name("order")):
        return "false"
    invoice = table.text("order")
    (plain_numbers,) = table.one(f"SELECT avg(regexp_full_match({invoice}, '\\d+')::INT) >= 0.5 FROM cells")
    return f"regexp_full_match({invoice}, '[Cc]\\d+')" if plain_numbers else "false"


def _is_undone(table: Table) -> str:
    """SQL for whether a status says so in words, or a column such as `returned` or `cancelled_at` is set."""
    tests = ["false"]
    for role in (role for role in table.roles if unnumbered(role) == "status"):
        cell = f"lower({table.text(role)})"
        tests.append(f"regexp_full_match({cell}, '{_UNDONE}')")
        if re.search("return|refund|cancel|void", plain(table.column_name(role))):
            dated = f"regexp_matches({cell}, '[1-9]') AND {cell} NOT LIKE '0001-%'"
            tests.append(f"({cell} IN {literals(YES)} OR {dated}) AND {cell} NOT IN {literals(NO)}")
    return f"coalesce({' OR '.join(f'({test})' for test in tests)}, false)"
