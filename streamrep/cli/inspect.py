"""`streamrep inspect`: how would these files be read?"""

from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Option

from streamrep.cli import table_options
from streamrep.cli.output import console, note, print_json
from streamrep.core.errors import InputError
from streamrep.core.text import printable

if TYPE_CHECKING:
    from rich.console import Console

    from streamrep.tables.summary import Summary

_Paths = list[Path] | None
_NAMED = 30


def inspect(
    files: Annotated[
        _Paths, typer.Argument(metavar="FILE...", help="Tables, whose columns tell what each one holds.")
    ] = None,
    items: Annotated[_Paths, Option(metavar="FILE", help="Read this one as items.")] = None,
    users: Annotated[_Paths, Option(metavar="FILE", help="Read this one as users.")] = None,
    history: Annotated[_Paths, Option(metavar="FILE", help="Read this one as a history.")] = None,
    columns: table_options.Columns = None,
    date_format: table_options.DateFormat = None,
    encoding: table_options.Encoding = None,
    as_json: Annotated[bool, Option("--json", help="Print the account as JSON.")] = False,
) -> None:
    """Say how a shop's files would be read, and how well their ids match. Nothing is learned or written.

    \b
    streamrep inspect products.csv orders.csv
    """
    from streamrep.tables.inspection import inspect_files

    if not (files or items or users or history):
        raise InputError("give the files to inspect, as in: streamrep inspect products.csv orders.csv")
    options = replace(table_options.options(columns, date_format, encoding), examples=True)
    found = inspect_files(files or [], items or [], users or [], history or [], options)
    if as_json:
        print_json(asdict(found))
    else:
        out = console()
        for summary in found.tables:
            _show(summary, out)
        for match in found.matches:
            out.print(printable(match.brief()))
    for error in found.errors:
        note(f"Error: {error}")
    if found.errors:
        raise typer.Exit(1)


def _show(summary: "Summary", out: "Console") -> None:
    from rich import box
    from rich.table import Table
    from rich.text import Text

    from streamrep.tables.summary import LEFT_OUT

    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for heading in ("Column", "Role", "Read as", "Examples"):
        table.add_column(heading, overflow="fold", no_wrap=heading in ("Role", "Read as"))
    reasons: dict[str, list[str]] = {}
    for column in summary.columns:
        if column.role == LEFT_OUT:
            reasons.setdefault(column.kind, []).append(repr(column.name[:60]))
        else:
            examples = " · ".join(map(printable, column.examples))
            table.add_row(*map(Text, (printable(column.name[:60]), column.role, column.kind, examples)))
    out.print(Text(printable(summary.headline()), "bold"), table, sep="\n")
    lines = []
    for reason, names in reasons.items():
        more = f" and {len(names) - _NAMED:,} more" if len(names) > _NAMED else ""
        lines.append(f"Columns left out ({reason}): {', '.join(names[:_NAMED])}{more}")
    lines += [f"Left out: {reason} ({count:,})" for reason, count in summary.left_out.items()]
    for line in (*lines, *(f"Note: {text}" for text in summary.notes)):
        out.print(Text(printable(line)))
    out.print()
