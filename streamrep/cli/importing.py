"""`streamrep import`."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Annotated

from typer import Option

from streamrep.cli import table_options
from streamrep.cli.output import note, progress
from streamrep.core.errors import InputError

#: With its pauses, this many attempts outlast a restart of the service.
_RETRIES = 8


def import_tables(
    url: Annotated[str, Option(help="The service, such as http://127.0.0.1:8000.", metavar="URL")],
    items: Annotated[Path | None, Option(help="Items and their attributes.", metavar="FILE")] = None,
    users: Annotated[Path | None, Option(help="Users and their attributes.", metavar="FILE")] = None,
    history: Annotated[Path | None, Option(help="Past orders, clicks or ratings.", metavar="FILE")] = None,
    sync: Annotated[bool, Option("--sync", help="Retire the items that --items lacks.")] = False,
    force: Annotated[bool, Option("--force", help="Let --sync retire most of the catalogue.")] = False,
    dry_run: Annotated[bool, Option("--dry-run", help="Check the files, and say what would change.")] = False,
    text: Annotated[
        list[str] | None, Option(help="A column of the items that is running text.", metavar="COLUMN")
    ] = None,
    columns: table_options.Columns = None,
    date_format: table_options.DateFormat = None,
    encoding: table_options.Encoding = None,
) -> None:
    """Load items, users and past events into a running service, while it goes on serving.

    \b
    streamrep import --url http://127.0.0.1:8000 --items items.csv --sync --history yesterday.csv

    The key comes from STREAMREP_API_KEY. A second run changes nothing, and finishes one that was cut short.
    """
    if not (items or users or history):
        raise InputError("give at least one of --items, --users and --history")
    if sync and not items:
        raise InputError("--sync needs --items, the whole catalogue")

    from streamrep.adapters import service_import
    from streamrep.client import Client

    reading = table_options.options(columns, date_format, encoding)
    if text:
        texts = (*reading.columns.get("items.text", ()), *text)
        reading = replace(reading, columns={**reading.columns, "items.text": texts})
    key = next(iter(os.environ.get("STREAMREP_API_KEY", "").split()), None)
    with Client(url, key, timeout=120, retries=_RETRIES) as client:
        plan = service_import.plan(client, items, users, history, reading, sync, force)
        for line in plan.notes:
            note(line)
        counts, learned = plan.counts, 0
        if plan.size and not dry_run:
            with progress("Importing", plan.size) as advance:
                learned = service_import.apply(client, plan, advance)
    if items:
        said = ", ".join(f"{counts[name]:,} {name}" for name in ("new", "changed", "unchanged"))
        print(f"Items: {said}, {len(plan.retired):,} {'to retire' if dry_run else 'retired'}.")
    if users:
        print(f"Users: {counts['set']:,} new or changed, {counts['known']:,} unchanged.")
    if history:
        sent = (
            f"{len(plan.rows):,} rows to send"
            if dry_run
            else f"{learned:,} rows learned, {len(plan.rows) - learned:,} known already"
        )
        print(f"History: {sent}, {counts['unknown']:,} of unknown items.")
    if dry_run:
        print("Nothing was changed.")
