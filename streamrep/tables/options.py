"""How a caller wants tables to be read. Every command and call names columns in this one way."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, TypeAlias

from streamrep.core.errors import InputError

#: What the rows of a table of attributes describe.
Subject: TypeAlias = Literal["items", "users"]
#: For each role, its column or columns. An empty name says that no column has the role.
Columns: TypeAlias = Mapping[str, str | Collection[str]]

LOG_ROLES = (
    *("user", "item", "reward", "time", "kind", "visitor", "title", "order", "quantity", "returned"),
    *("amount", "status", "propensity", "position", "candidates", "context"),
)
#: Each of these may be limited to one table, as in `items.id` or `users.keep`.
ATTRIBUTE_ROLES = ("id", "parent", "hidden", "text", "categorical", "tags", "keep", "ignore")
_ROLES = {*LOG_ROLES, *(table + role for table in ("", "items.", "users.") for role in ATTRIBUTE_ROLES)}
_ARGUMENTS = ("user", "item", "reward", "time", "kind", "id", "text", "categorical")


@dataclass(frozen=True, slots=True)
class TableOptions:
    """The same options serve for a history, its items and its users.

    Attributes:
        columns: What `as_columns` gives.
        date_format: A strptime format.
        kinds: The kinds of event to which the caller gives a worth.
        skip_bad: Whether to count bad rows and leave them out. None if the caller has no such option.
        flags: For a command, the roles that have a flag of their own. None for a call from Python.
        examples: Whether a table's summary is to have examples of each column.
    """

    columns: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    encoding: str | None = None
    date_format: str | None = None
    kinds: Collection[str] = ()
    skip_bad: bool | None = None
    flags: Collection[str] | None = None
    examples: bool = False

    def named(self, role: str, subject: Subject | None = None) -> tuple[str, ...] | None:
        """The columns that were named for a role, or None if that is left to the usual names."""
        given = [self.columns[key] for key in (f"{subject}.{role}", role) if key in self.columns]
        return sum(given, ()) if given else None

    def spell(self, option: str) -> str:
        """A role or another option as the caller would write it, for a message."""
        role = option.rpartition(".")[2]
        if self.flags is not None:
            own = role in self.flags or option not in _ROLES
            return f"--{role.replace('_', '-')}" if own else f"--column {option}=NAME"
        if role in _ARGUMENTS or option not in _ROLES:
            return f"the argument {role}="
        return f"the argument columns={{{role!r}: NAME}}"


def as_columns(columns: Columns | None, **short: Any) -> dict[str, tuple[str, ...]]:
    """Check a `columns` argument, and add the roles that have an argument of their own.

    >>> as_columns({"item": "properties.product_id", "time": ""}, text=["About"], user=None)
    {'item': ('properties.product_id',), 'time': (), 'text': ('About',)}
    """
    if not isinstance(columns, Mapping | None):
        raise InputError(f"columns must map roles to names of columns, not be {columns!r:.60}")
    checked: dict[str, tuple[str, ...]] = {}
    for role, given in [*(columns or {}).items(), *short.items()]:
        if role not in _ROLES:
            raise InputError(
                f"{role!r:.60} is not a role of a column; they are {', '.join(LOG_ROLES + ATTRIBUTE_ROLES)}"
            )
        names = list(given) if isinstance(given, Collection) and not isinstance(given, str) else [given]
        if given is not None and not all(isinstance(name, str) for name in names):
            raise InputError(f"{role} must name columns, not be {given!r:.60}")
        if given is not None and names:
            checked[role] = tuple(dict.fromkeys(filter(None, [*checked.get(role, ()), *names])))
    return checked
