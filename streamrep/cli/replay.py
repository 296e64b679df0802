"""`streamrep replay`: would the recommender have done better on this log?"""

from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Option

from streamrep.cli import table_options
from streamrep.cli.output import console, print_json, progress
from streamrep.core.errors import InputError
from streamrep.core.text import printable

_JUDGING, _COLUMNS, _FILES, _OUTPUT = "Judging", "Columns", "Reading files", "Output"


def _option(panel: str, metavar: str, help: str) -> Any:
    return Option(metavar=metavar, help=help, rich_help_panel=panel)


def _column(help: str) -> Any:
    return _option(_COLUMNS, "COLUMN", help)


def _flag(panel: str, name: str, help: str) -> Any:
    return Option(name, help=help, rich_help_panel=panel)


def replay(
    log: Annotated[
        Path,
        typer.Argument(metavar="LOG", help="A table, a Vowpal Wabbit log or a state folder."),
    ],
    items: Annotated[Path | None, _option(_JUDGING, "FILE", "A table of the items' attributes.")] = None,
    users: Annotated[Path | None, _option(_JUDGING, "FILE", "A table of the users' attributes.")] = None,
    baseline: Annotated[
        Path | None, _option(_JUDGING, "FILE", "Your own system's lists: user, item, rank and perhaps time.")
    ] = None,
    policy: Annotated[
        list[str] | None,
        _option(
            _JUDGING,
            "NAME",
            "catalogue, trending, rules, again, popularity, random, adaptive or independent. Repeatable.",
        ),
    ] = None,
    worth: Annotated[
        list[str] | None,
        _option(_JUDGING, "KIND=X", "A kind of event's reward, as in purchase=20. Repeatable."),
    ] = None,
    top: Annotated[int, _option(_JUDGING, "N", "For likes: the length of each user's list.")] = 10,
    split: Annotated[
        str | None,
        _option(
            _JUDGING,
            "HOW",
            "For likes: play it in time order (live), or hide its end (time) or each user's (user).",
        ),
    ] = None,
    since: Annotated[
        str | None, _option(_JUDGING, "DATE", "For likes: score the rows from this time on.")
    ] = None,
    repeats: Annotated[
        bool, _flag(_JUDGING, "--repeats", "In time order: items that the user has had count in the verdict.")
    ] = False,
    scored: Annotated[
        int | None, _option(_JUDGING, "N", "In time order: about how many events to score; 4,000 by default.")
    ] = None,
    liked: Annotated[
        float | None, _option(_JUDGING, "X", "Rank the whole catalogue; a reward of X or more is a like.")
    ] = None,
    rounds: Annotated[int, _option(_JUDGING, "N", "For ratings: how many items each user is shown.")] = 10,
    seed: Annotated[int, _option(_JUDGING, "N", "The same seed gives the same report.")] = 0,
    keep_ids: Annotated[
        bool, _flag(_JUDGING, "--keep-ids", "With --items, adaptive has the ids as features too.")
    ] = False,
    user_memory: Annotated[
        int, _option(_JUDGING, "MB", "How much adaptive and independent may each keep of users.")
    ] = 150,
    report: Annotated[Path | None, _option(_OUTPUT, "FILE", "Write the report as one HTML page.")] = None,
    as_json: Annotated[bool, _flag(_OUTPUT, "--json", "Print the report as JSON.")] = False,
    plot: Annotated[Path | None, _option(_OUTPUT, "FILE", "Draw the report as PNG, SVG or PDF.")] = None,
    save: Annotated[
        Path | None, _option(_OUTPUT, "FILE", "Write a state that has learned every row, for serve --from.")
    ] = None,
    spare_items: Annotated[
        int, _option(_OUTPUT, "N", "When adaptive is saved with bare ids, room for new items.")
    ] = 0,
    columns: table_options.Columns = None,
    user: Annotated[list[str] | None, _column("The user: a column or a shared feature. Repeatable.")] = None,
    item: Annotated[str | None, _column("The item.")] = None,
    reward: Annotated[str | None, _column("The reward.")] = None,
    propensity: Annotated[str | None, _column("The chance that the item had of being shown.")] = None,
    time: Annotated[str | None, _column("What orders the rows.")] = None,
    context: Annotated[list[str] | None, _column("Something known of the request. Repeatable.")] = None,
    candidates: Annotated[str | None, _column("The ids that were on offer, as a|b or a list.")] = None,
    position: Annotated[str | None, _column("The item's place in its slate.")] = None,
    kind: Annotated[str | None, _column("The kind of event.")] = None,
    categorical: Annotated[
        list[str] | None, _column("An attribute or context to read as categories. Repeatable.")
    ] = None,
    text: Annotated[
        list[str] | None, _column("An attribute or context that is free text. Repeatable.")
    ] = None,
    date_format: table_options.DateFormat = None,
    encoding: table_options.Encoding = "utf-8",
    format: Annotated[
        str | None, _option(_FILES, "NAME", "table, dsjson, cb_adf, cb or decisions; by default recognised.")
    ] = None,
    default_reward: Annotated[
        float | None, _option(_FILES, "X", "For a decision log: what a decision with no reward earned.")
    ] = None,
    skip_bad_rows: Annotated[
        bool, _flag(_FILES, "--skip-bad-rows", "Count bad rows and leave them out, instead of stopping.")
    ] = False,
) -> None:
    """Replay a log, and say whether the recommender would have done better."""
    options = dict(locals())
    from streamrep.adapters import logs
    from streamrep.adapters.logs.protocols.warm_start import check_target
    from streamrep.cli.replay_report import show

    for name in ("policy", "report", "as_json", "plot"):
        del options[name]
    options["columns"] = table_options.parse_columns(columns)
    options["worth"] = _worth(worth or [])
    if plot is not None:
        from streamrep.evaluation.plots import check_figure_path

        check_figure_path(plot)
    if report is not None:
        check_target(report, [log, items, users, baseline], "the report")
    with progress("Replaying", 1 - 1e-6) as advance:  # the shares may add up to just under 1
        found = logs.replay(**options, policies=policy, progress=advance)
    try:
        if as_json:
            print_json(found.to_dict())
        else:
            show(found, console())
    finally:  # a reader such as `head` may close the pipe
        if plot is not None:
            found.plot(plot)
        if report is not None:
            found.write_html(report)
    for label, path in (("plot", plot), ("report", report), ("state", save)):
        if path is not None:
            console(stderr=True).print(f"Wrote the {label} to {printable(str(path))}", soft_wrap=True)


def _worth(pairs: list[str]) -> dict[str, str]:
    worth = {kind: value for kind, _, value in (pair.rpartition("=") for pair in pairs)}
    if "" in worth or len(worth) < len(pairs):
        raise InputError("--worth takes each kind of event once, with its reward, as in --worth purchase=20")
    return worth
