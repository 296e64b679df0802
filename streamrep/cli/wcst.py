"""`streamrep wcst`: play the card-sorting game, watch a machine play it, or score and fit a class's files."""

import random
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from streamrep.adapters.wcst.game import Form, Game
from streamrep.adapters.wcst.players import Kind
from streamrep.adapters.wcst.scoring import Style
from streamrep.cli.output import console
from streamrep.core.errors import InputError
from streamrep.core.text import printable

app = typer.Typer(
    help="A Wisconsin-style card-sorting game for research and teaching.",
    no_args_is_help=True,
    rich_markup_mode=None,
)

_INTERRUPTED = 130

FormOption = Annotated[
    Form,
    typer.Option(
        help="128 or 64 cards, with a new rule after ten correct in a row; "
        "or the paper's 100 cards, with a new rule every 20."
    ),
]
UnambiguousOption = Annotated[
    bool, typer.Option("--unambiguous", help="Deal only cards that match no key card in two ways.")
]
SeedOption = Annotated[
    int,
    typer.Option(
        min=0,
        default_factory=lambda: random.randrange(100_000),
        show_default="a new one",
        help="The same seed deals the same cards.",
    ),
]
StyleOption = Annotated[Style, typer.Option(case_sensitive=False, help="Whose definition of perseveration.")]
FilesArgument = Annotated[
    list[Path], typer.Argument(metavar="FILE...", help="Files with a row for each trial, in order.")
]
JsonOption = Annotated[
    bool, typer.Option("--json", help="Print JSON: an object for one player, and a list of them for more.")
]
CsvOption = Annotated[
    Path | None,
    typer.Option(metavar="FILE", help="Write a row for each player, with the JSON keys as columns."),
]
DeckOption = Annotated[
    Path | None,
    typer.Option(
        metavar="FILE", help="The cards, for files with none: hBayesDM's wcs_answersheet.txt, or a table."
    ),
]
SubjectOption = Annotated[
    str | None,
    typer.Option(metavar="COLUMN", help="The column that names the player, if it has an unusual name."),
]
EncodingOption = Annotated[
    str, typer.Option(metavar="NAME", help="The files' text encoding, such as cp1252.")
]


@app.command()
def play(
    *,
    form: FormOption = Form.FULL,
    unambiguous: UnambiguousOption = False,
    seed: SeedOption,
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write each trial to this new CSV file as you play.")
    ] = None,
    style: StyleOption = Style.HEATON,
) -> None:
    """Sort cards by a rule that you must work out.

    Press 1-4 to sort a card and q to stop. Answers may also be piped in.
    """
    from streamrep.adapters.wcst.recording import recording
    from streamrep.adapters.wcst.session import administer, rematch
    from streamrep.cli.wcst_screens.game_results import results
    from streamrep.cli.wcst_screens.human_player import seated

    screen, game, status = console(), Game.dealt(form, seed, unambiguous), 0
    try:
        with recording(out, game, seed, unambiguous) as record, seated(screen) as seat:
            administer(game, seat, record)
    except KeyboardInterrupt:
        status = _INTERRUPTED
    print(_ending(game, seed) + (printable(f" Saved in {out}.") if out and game.trials else ""))
    if game.trials:
        with console(stderr=True).status("The agent is sorting the same cards", spinner="line"):
            games = {"You": game, "Agent": rematch(game, seed)}
        screen.print(results(games, screen.width, style))
    raise typer.Exit(status)


def _number(value: float) -> float:
    if value != value:
        raise typer.BadParameter("nan is not a number.")
    return value


@app.command()
def watch(
    *,
    player: Annotated[Kind, typer.Option(case_sensitive=False, help="Who plays.")] = Kind.BAYESIAN,
    form: FormOption = Form.FULL,
    unambiguous: UnambiguousOption = False,
    seed: SeedOption,
    noise: Annotated[
        float, typer.Option(min=0, max=0.5, callback=_number, help="The chance that feedback is false.")
    ] = 0.0,
    delay: Annotated[
        float, typer.Option(min=0, callback=_number, help="Seconds for each card, on a terminal.")
    ] = 0.6,
) -> None:
    """Watch the agent play, and see what it believes."""
    from streamrep.cli.wcst_screens.game_results import results
    from streamrep.cli.wcst_screens.machine_player import spectate

    screen, game, status = console(), Game.dealt(form, seed, unambiguous, noise), 0
    try:
        spectate(screen, game, player, seed, delay)
    except KeyboardInterrupt:
        status = _INTERRUPTED
    print(_ending(game, seed))
    if game.trials:
        screen.print(results({player.label: game}, screen.width))
    raise typer.Exit(status)


@app.command()
def score(
    files: FilesArgument,
    style: StyleOption = Style.HEATON,
    as_json: JsonOption = False,
    csv: CsvOption = None,
    plot: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE", help="Draw the class beside the agent: accuracy after a change of rule."
        ),
    ] = None,
    deck: DeckOption = None,
    subject: SubjectOption = None,
    encoding: EncodingOption = "utf-8",
) -> None:
    """Score one player or a whole class.

    It reads the files of `wcst play`, PEBL, PsyToolkit and hBayesDM, and any table with the columns color,
    shape, number and choice. A subject column tells players apart, and rule and correct columns decide the
    scoring. A player who cannot be read is reported, the rest are scored, and the exit status is 1.
    """
    from streamrep.adapters.wcst import scoring
    from streamrep.adapters.wcst.reaction_times import reaction_times
    from streamrep.cli.wcst_screens import class_results
    from streamrep.cli.wcst_screens.game_results import results

    if plot is not None:
        from streamrep.adapters.wcst.class_plot import draw_class
        from streamrep.evaluation import plots

        plots.check_figure_path(plot)
    found = class_results.read_class(files, csv, deck, subject, encoding)
    rows = [
        {"subject": record.subject, "file": record.file}
        | asdict(scoring.score(record, style))
        | {"style": style}
        | asdict(reaction_times(record.trials))
        for record in found.records
    ]
    alone = len(files) == len(rows) == 1 and not found.failures
    class_results.deliver(rows, found.failures, alone, csv, as_json)
    screen = console()
    if alone and not as_json:
        screen.print(results({"Player": found.records[0]}, screen.width, style))
    elif not as_json:
        screen.print(class_results.score_table(rows, style))
    if plot is not None:
        plots.save_figure(draw_class(found.records), plot)
    raise typer.Exit(1 if found.failures else 0)


@app.command()
def fit(
    files: FilesArgument,
    as_json: JsonOption = False,
    csv: CsvOption = None,
    deck: DeckOption = None,
    subject: SubjectOption = None,
    encoding: EncodingOption = "utf-8",
) -> None:
    """Fit two models of learning to each player, and compare them.

    The Bayesian model has a belief that the rule will switch (its hazard) and lapses. The attention model
    has rates of learning from reward and from punishment, a consistency and lapses.
    It reads the same files as `score`.
    """
    from streamrep.adapters.wcst.fitting import compare
    from streamrep.cli.wcst_screens import class_results

    found, rows = class_results.read_class(files, csv, deck, subject, encoding), []
    for record in found.records:
        try:
            rows.append(compare(record))
        except InputError as error:
            found.failures.append(str(error))
    class_results.deliver(
        rows, found.failures, len(files) == len(rows) == 1 and not found.failures, csv, as_json
    )
    if not as_json:
        console().print(class_results.fit_table(rows))
    raise typer.Exit(1 if found.failures else 0)


def _ending(game: Game, seed: int) -> str:
    return f"{'Game over' if game.over else 'Stopped early'}, with seed {seed}."
