"""`streamrep reproduce`: regenerate a figure or a table of the two papers."""

import os
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from streamrep.cli.output import console, print_json, progress
from streamrep.cli.policy_options import SetOption, SweepOption, command_line, parse_settings, parse_sweep
from streamrep.core.errors import InputError
from streamrep.core.text import printable

_WORDS = ("policy", "source", "x")
_UNSHOWN = ("runs", "tuning", "settings")
_HEADINGS = {
    "source": "Settings",
    "sd": "S.d.",
    "n": "n",
    "x": "x",
    "lambda_1": "λ₁",
    "lambda_2": "λ₂",
    "bad_rounds": "Bad rounds",
}


def reproduce(
    name: Annotated[str | None, Argument(metavar="NAME", help="Such as orlt-3a or baron-1.")] = None,
    show_list: Annotated[bool, Option("--list", help="List the experiments.")] = False,
    quick: Annotated[bool, Option("--quick", help="Fewer tasks and seeds: under a minute.")] = False,
    seeds: Annotated[
        int | None, Option(min=1, max=1_000, help="Seeds for the papers' algorithms; by default 5 or 10.")
    ] = None,
    default_seeds: Annotated[
        int | None,
        Option(min=0, max=1_000, help="Seeds for the default policy, which takes most time; by default 2."),
    ] = None,
    jobs: Annotated[int, Option(min=1, max=256, help="Processes to run at once.")] = 1,
    as_json: Annotated[bool, Option("--json", help="Print JSON instead of a table.")] = False,
    out: Annotated[Path, Option(metavar="FOLDER", help="Where the plot and its numbers go.")] = Path(
        "results"
    ),
    policy: Annotated[
        list[str] | None,
        Option(metavar="NAME", help="Add a policy to the figure: a name of `simulate`, or module:Name."),
    ] = None,
    settings: SetOption = None,
    sweep: SweepOption = None,
    announce: Annotated[
        bool, Option("--announce", help="Tell added policies where tasks end, even if the figure hides it.")
    ] = False,
    scenario: Annotated[
        str | None, Option(metavar="NAME", help="Play on another scenario: a name, or module:Name.")
    ] = None,
    tasks: Annotated[int | None, Option(help="Tasks in the whole stream.")] = None,
    csv: Annotated[
        Path | None, Option(metavar="FILE", help="Write each run's figure, and what is needed to repeat it.")
    ] = None,
) -> None:
    """Regenerate a figure or a table of the ORLT and BARON papers.

    It writes NAME.png, the plotted points as NAME.csv, and the results as NAME.json. --set and
    --sweep change the policies that you add, or a copy of one of the figure's own, as in BARON.p=0.1.
    """
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # the matrices are small, and jobs share the cores
    from streamrep.experiments.papers import registry

    if show_list:
        return (print_json if as_json else _print_list)(registry.TITLES)
    if name is None:
        raise InputError(f"name an experiment: {', '.join(registry.TITLES)}")
    name = registry.lookup(name)
    sizes: dict[str, Any] = {
        "scenario": scenario,
        "tasks": tasks,
        "seeds": seeds,
        "default_seeds": default_seeds,
    }
    flags = {"quick": quick or None, "announce": announce or None}
    command = command_line("reproduce", name, policy=policy, set=settings, sweep=sweep, **sizes, **flags)
    with progress(f"Reproducing {name}", 1) as advance:
        report = registry.reproduce(
            name,
            policy or (),
            settings=parse_settings(settings),
            sweep=parse_sweep(sweep),
            announce=announce,
            quick=quick,
            jobs=jobs,
            out=out,
            csv=csv,
            columns={"command": command},
            progress=advance,
            **sizes,
        )
    (print_json if as_json else _print_report)(report)


def _print_list(titles: dict[str, str]) -> None:
    for name, title in titles.items():
        print(f"{name:<15}{title}")


def _print_report(report: dict[str, Any]) -> None:
    from rich.table import Column, Table

    rows = report["results"]
    keys = [key for key in rows[0] if key not in _UNSHOWN and any(row[key] is not None for row in rows)]
    columns = [
        Column(
            _HEADINGS.get(key, key.capitalize()),
            justify="left" if key in _WORDS else "right",
            overflow="fold",
        )
        for key in keys
    ]
    table = Table(*columns, box=None, pad_edge=False)
    for row in rows:
        table.add_row(*(_cell(key, row[key]) for key in keys))
    out = console()
    out.print(report["title"])
    out.print(f"{report['measure'].capitalize()}; {report['setup']}\n")
    out.print(table)
    out.print()
    for note in report["notes"]:
        out.print(note)
    out.print(printable(f"Wrote {', '.join(report['files'].values())}"), soft_wrap=True)


def _cell(key: str, value: str | float | None) -> str:
    if value is None or isinstance(value, str):
        return printable(value or "-")
    return f"{value:,.1f}" if key in ("mean", "sd") else f"{value:,g}"
