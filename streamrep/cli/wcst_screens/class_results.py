"""What `wcst score` and `wcst fit` share: read a class's files, and give a row for each player."""

import os
import statistics
import sys
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from rich import box
from rich.console import Group
from rich.table import Column, Table
from rich.text import Text

from streamrep.adapters.wcst import class_files
from streamrep.adapters.wcst.scoring import Style
from streamrep.cli.output import print_json
from streamrep.cli.wcst_screens.game_results import STYLES, cell
from streamrep.core.errors import InputError
from streamrep.core.text import printable
from streamrep.tables.writer import check_csv_path, write_csv

Rows = Sequence[dict[str, Any]]

_OUR_HEADER = b"subject,file,trials,"
_SCORES = {
    "trials": "Cards",
    "errors": "Errors",
    "perseverative_errors": "Persev.\nerrors",
    "categories": "Cate-\ngories",
    "failures_to_maintain_set": "Lost\nset",
    "median_rt_ms": "Median\ntime",
    "error_cost_ms": "Error\ncost",
    "switch_cost_ms": "Switch\ncost",
}
_PARAMETERS = {
    "bayesian_hazard": "Bayes.\nhazard",
    "bayesian_lapse": "\nlapse",
    "attention_reward": "Atten.\nreward",
    "attention_punishment": "\npunish",
    "attention_consistency": "\nconsis",
    "attention_lapse": "\nlapse",
    "log_bayes_factor": "Log\nBF",
}


def read_class(
    files: Sequence[Path], out: Path | None, deck: Path | None, subject: str | None, encoding: str
) -> class_files.Reading:
    """A file named twice is read once, and results of an earlier run among the files are passed over."""
    if (
        out is not None
        and out.exists()
        and not (_holds_results(out) or (out.is_file() and not out.stat().st_size))
    ):
        raise InputError(f"{out} exists and does not hold earlier results; give --csv a new name")
    if out is not None:
        check_csv_path(out)
    distinct = {path.resolve(): path for path in files}.values()
    paths = [path for path in distinct if len(distinct) == 1 or not _holds_results(path)]
    found = class_files.read(paths, deck, subject, encoding)
    for warning in found.warnings:
        print(f"Warning: {printable(warning)}", file=sys.stderr)
    return found


def deliver(rows: Rows, failures: Sequence[str], alone: bool, out: Path | None, as_json: bool) -> None:
    """Report the failures and write the rows. A player who came `alone` is a JSON object, not a list."""
    for failure in failures if rows else failures[:-1]:
        print(f"Error: {printable(failure)}", file=sys.stderr)
    if not rows:
        raise InputError(failures[-1] if failures else "these files hold results, and no trials")
    if out is not None:
        write_csv(out, rows)
    if as_json:
        print_json(rows[0] if alone else rows)


def score_table(rows: Rows, style: Style) -> Group:
    keys = [key for key in _SCORES if any(row[key] is not None for row in rows)]
    table = _table(rows, [_SCORES[key] for key in keys], [[cell(row[key]) for key in keys] for row in rows])
    table.add_section()
    medians = (statistics.median(row[key] for row in rows if row[key] is not None) for key in keys)
    table.add_row("Median", *(f"{round(median, 1):,g}" for median in medians), style="bold")
    note = f"Perseveration is {STYLES[style]}. Times are in ms. --csv and --json give every score."
    return Group(table, Text(note, "dim"))


def fit_table(rows: Rows) -> Group:
    cells = [[*(f"{row[key]:.2f}" for key in _PARAMETERS), row["better_model"]] for row in rows]
    wins = Counter(row["better_model"] for row in rows)
    return Group(
        _table(rows, [*_PARAMETERS.values(), "Better\nmodel"], cells),
        "",
        f"Better fit: Bayesian {wins['bayesian']}, attention {wins['attention']}, neither {wins['neither']}.",
        Text(
            "Values are posterior means; --csv and --json add their intervals. A log Bayes factor above zero "
            "favours the Bayesian model. The figures describe one game, and support no diagnosis.",
            "dim",
        ),
    )


def _table(rows: Rows, headings: Sequence[str], cells: Sequence[Sequence[str]]) -> Table:
    """A name that several players share is followed by each one's file."""
    table = Table(
        Column("Player", overflow="fold"),
        *(Column(heading, justify="right", no_wrap=True) for heading in headings),
        box=box.HORIZONTALS,
        show_edge=False,
        padding=0,
    )
    uses = Counter(row["subject"] for row in rows)
    for row, own in zip(rows, cells, strict=True):
        table.add_row(
            printable(row["subject"] + (f" ({row['file']})" if uses[row["subject"]] > 1 else "")), *own
        )
    return table


def _holds_results(path: Path) -> bool:
    if not (path.is_file() and os.access(path, os.R_OK)):
        return False
    with path.open("rb") as file:
        return file.read(len(_OUR_HEADER)) == _OUR_HEADER
