"""The options of every command that reads tables."""

from typing import TYPE_CHECKING, Annotated, TypeAlias

from typer import Option

from streamrep.core.errors import InputError

if TYPE_CHECKING:
    from streamrep.tables import TableOptions

Columns: TypeAlias = Annotated[
    list[str] | None,
    Option(
        "--column",
        metavar="ROLE=NAME",
        help="The column that has a role, as in item=properties.product_id, items.id=SKU or keep=Email. "
        "ROLE= says that none has. Repeat it for more.",
    ),
]
DateFormat: TypeAlias = Annotated[
    str | None,
    Option(metavar="PATTERN", help="How times are written, as in '%d/%m/%Y %H:%M'."),
]
Encoding: TypeAlias = Annotated[
    str | None,
    Option(metavar="NAME", help="That of the files, such as cp1252, if not UTF-8."),
]


def parse_columns(pairs: list[str] | None) -> dict[str, list[str]]:
    """The `columns` argument that `--column` options stand for."""
    columns: dict[str, list[str]] = {}
    for pair in pairs or ():
        role, equals, name = pair.partition("=")
        if not equals:
            raise InputError(f"--column takes ROLE=NAME, as in --column item=StockCode, not {pair!r:.60}")
        columns.setdefault(role.strip().lower(), []).append(name.strip())
    return columns


def options(columns: list[str] | None, date_format: str | None, encoding: str | None) -> "TableOptions":
    """What `streamrep.tables.read_exports` takes, from the three options above."""
    from streamrep.tables.options import TableOptions, as_columns

    return TableOptions(as_columns(parse_columns(columns)), encoding, date_format, flags=())
