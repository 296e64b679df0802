"""`streamrep export`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from streamrep.core.text import printable


def export(
    folder: Annotated[Path, Argument(metavar="DIR", help="A service's folder, which may be running.")],
    to: Annotated[Path, Option(metavar="FILE", help="A .parquet or .csv file to write.")],
) -> None:
    """Write one table for analysts: a row for each place that was shown, with its rewards.

    \b
    streamrep export shop --to impressions.parquet
    """
    from streamrep.adapters import impressions

    print(printable(f"Wrote {impressions.export(folder, to):,} impressions to {to}."))
