"""An account of how a table was read, for `streamrep inspect` and for the commands that read tables."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Literal, NamedTuple

from streamrep.tables.personal_data import personal_data, without_contacts
from streamrep.tables.roles import unnumbered
from streamrep.tables.table import Table

LEFT_OUT = "left out"

_PEEKED, _EXAMPLES, _EXAMPLE_LENGTH = 500, 3, 60
_LISTED = 12
#: What the column of each role in a log is read as.
_HOLDS = {
    **dict.fromkeys(("user", "item", "visitor", "order"), "id"),
    **dict.fromkeys(("reward", "quantity", "returned", "amount", "propensity", "position"), "number"),
    **dict.fromkeys(("time", "date"), "time"),
    **dict.fromkeys(("title", "description"), "text"),
    "candidates": "ids",
}


class Use(NamedTuple):
    """A column's role and what it is read as; or `LEFT_OUT`, and why."""

    role: str
    kind: str


@dataclass(frozen=True, slots=True)
class ColumnSummary:
    name: str
    role: str
    kind: str
    examples: list[str] = field(default_factory=list)


@dataclass(frozen=True, slots=True)
class Summary:
    """How one table was read.

    Attributes:
        counts: How many rows, users or items it gave.
        left_out: How many rows or items were left out, by reason.
        span: Its first and last time, in seconds.
    """

    name: str
    subject: Literal["history", "items", "users"]
    counts: dict[str, int]
    columns: list[ColumnSummary]
    left_out: dict[str, int]
    notes: list[str]
    span: tuple[float, float] | None = None

    def names(self, role: str) -> list[str]:
        return [column.name for column in self.columns if column.role == role]

    def headline(self) -> str:
        counts = ", ".join(f"{n:,} {noun[:-1] if n == 1 else noun}" for noun, n in self.counts.items())
        span = "" if self.span is None else f", from {moment(self.span[0])} to {moment(self.span[1])}"
        return f"{self.name}: {'a history of ' * (self.subject == 'history')}{counts}{span}."

    def brief(self) -> str:
        """The headline and the columns' roles, with no cell of the table."""
        used = [x for x in self.columns if x.role not in (LEFT_OUT, "attribute")]
        parts = ["Columns: " + ", ".join(f"{x.role}={x.name!r:.60}" for x in used)]
        if attributes := [f"{x.name!r:.60} ({x.kind})" for x in self.columns if x.role == "attribute"]:
            more = f" and {len(attributes) - _LISTED:,} more" if len(attributes) > _LISTED else ""
            parts.append(f"Attributes: {', '.join(attributes[:_LISTED])}{more}")
        if unused := len(self.names(LEFT_OUT)):
            parts.append(f"Columns left out: {unused:,}")
        return f"{self.headline()} {'. '.join(parts)}."


def moment(seconds: float) -> str:
    """A time for people: a date, unless the log's times are a mere count."""
    if 3e8 < seconds < 1e10:
        return f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%d %H:%M:%S} UTC"
    return f"time {seconds:.15g}"


def summarise_log(
    table: Table, counts: dict[str, int], span: tuple[float, float] | None, idle: Collection[str]
) -> Summary:
    """The roles in `idle` were loaded, but did not serve."""
    uses: dict[int, Use] = {}
    for role, places in table.roles.items():
        if role not in idle:
            name = unnumbered(role)
            uses = dict.fromkeys(places, Use(name, _HOLDS.get(name, "category"))) | uses
    columns = summarise_columns(table, uses, "no role in a history")
    return Summary(table.name, "history", counts, columns, dict(table.left_out), list(table.notes), span)


def summarise_columns(table: Table, uses: Mapping[int, Use], otherwise: str) -> list[ColumnSummary]:
    """A column that is not in `uses` was left out for the reason `otherwise`."""
    places = range(len(table.header))
    samples = table.peek(places, _PEEKED) if table.options.examples else [[] for _ in places]
    return [
        ColumnSummary(name, *uses.get(place, Use(LEFT_OUT, otherwise)), _examples(name, cells))
        for place, name, cells in zip(places, table.header, samples, strict=True)
    ]


def _examples(name: str, cells: list[str]) -> list[str]:
    """The output may be pasted anywhere, so it shows nothing that tells a person apart."""
    cells = list(dict.fromkeys(cells))
    shown = [] if personal_data(name, cells) else [without_contacts(cell[:500]) for cell in cells[:_EXAMPLES]]
    return [cell[:_EXAMPLE_LENGTH] for cell in shown if cell]
