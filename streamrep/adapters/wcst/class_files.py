"""Read a class's files into one record for each player. A bad file or player does not stop the rest."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from streamrep.adapters.wcst import file_layouts, schedule, trial_cells
from streamrep.adapters.wcst.cards import RULES, Card
from streamrep.adapters.wcst.game import Form, Game, Record, Response
from streamrep.core.errors import InputError
from streamrep.core.text import fold
from streamrep.tables import Row
from streamrep.tables.files import check_encoding, check_file

_MAX_BYTES = 10_000_000
_MAX_TRIALS = 1_000
_FEW = 3
_STRAY = f"starts a game of {_FEW} trials or fewer; if the name is mistyped, another player lacks them"
_NO_CARDS = "has no cards (color, shape and number), so perseveration is not scored; give them with --deck"


@dataclass(slots=True)
class Reading:
    """The players that could be read, what their scorer should be warned of, and why others could not."""

    records: list[Record] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)


def read(
    paths: Iterable[Path], deck: Path | None = None, subject: str | None = None, encoding: str = "utf-8"
) -> Reading:
    """`deck` gives the cards for files that hold none, and `subject` names the column of players."""
    check_encoding(encoding)
    found = Reading()
    cards = (
        None if deck is None else list(map(trial_cells.card, file_layouts.deck_rows(_small(deck), encoding)))
    )
    for path in paths:
        try:
            rows = file_layouts.rows_of(_small(path), subject, encoding)
        except (InputError, OSError) as error:
            found.failures.append(str(error))
            continue
        if cards is None and RULES[0] not in rows[0].values:
            found.warnings.append(f"{path} {_NO_CARDS}")
        players = _by_player(rows, path.stem)
        found.warnings += [f"{path}: {names} are scored as different players" for names in _alike(players)]
        for name, own in players.items():
            who = f"player {name}: " if len(players) > 1 else ""
            warnings = [f"{own[0].where} {_STRAY}"] if len(players) > 1 and len(own) <= _FEW else []
            try:
                found.records.append(Record(name, str(path), *_game(own, cards, warnings)))
                found.warnings += [who + warning for warning in warnings]
            except InputError as error:
                found.failures.append(f"{who}{error}")
    return found


def _small(path: Path) -> Path:
    check_file(path)
    if path.stat().st_size > _MAX_BYTES:
        raise InputError(f"{path} is over {_MAX_BYTES // 10**6} MB; split the class over several files")
    return path


def _by_player(rows: Sequence[Row], name: str) -> dict[str, list[Row]]:
    """A row that names no one goes with the row above, and `_game` refuses that player for it."""
    players: dict[str, list[Row]] = {}
    name = next((row["subject"] for row in rows if row["subject"]), name)
    for row in rows:
        name = row["subject"] or name
        players.setdefault(name, []).append(row)
    return players


def _alike(names: Iterable[str]) -> list[str]:
    """Each group of names that differ only in case, or in how an accent is encoded."""
    groups: dict[str, list[str]] = {}
    for name in names:
        groups.setdefault(fold(name), []).append(name)
    return [" and ".join(group) for group in groups.values() if len(group) > 1]


def _game(
    rows: Sequence[Row], deck: Sequence[Card] | None, warnings: list[str]
) -> tuple[list[Response], int | None]:
    """One player's trials and categories. Whatever the file says of rule and feedback is believed."""
    if len(rows) > _MAX_TRIALS:
        raise InputError(f"{rows[_MAX_TRIALS].where} is past the {_MAX_TRIALS:,} trials that a game may have")
    unnamed = [row for row in rows if not row["subject"]]
    if 0 < len(unnamed) < len(rows):
        raise unnamed[0].error("subject", "")
    told = [trial_cells.truth(row) for row in rows] if trial_cells.has(rows, "correct") else None
    rules = [trial_cells.rule(row) for row in rows] if trial_cells.has(rows, "rule") else None
    choices = [
        None
        if told and not told[at] and not trial_cells.text_of(row, "choice")
        else trial_cells.key(row, "choice")
        for at, row in enumerate(rows)
    ]
    cards = trial_cells.cards(rows, choices) if RULES[0] in rows[0].values else deck
    if cards is not None and len(cards) < len(rows):
        raise InputError(f"{rows[len(cards)].where} is past the {len(cards)} cards of the deck")
    trial_cells.check_order(rows, warnings)
    form = trial_cells.text_of(rows[0], "form")

    if told is None and cards is None:
        raise rows[0].error("correct", "is no feedback, and without the cards none can be worked out")
    if told is None and cards is not None and rules is None:
        trials = _replayed(rows, cards, Form.PAPER if form == Form.PAPER else Form.FULL, warnings)
    else:
        trials = _as_recorded(cards, choices, rules, told, form == Form.PAPER)
        warnings += _doubts(rows, trials)
    categories, note = (None, "") if form in (Form.PAPER, "fixed") else schedule.categories(trials)
    if note:
        warnings.append(f"{rows[0].where} and after: {note}")
    return _timed(trials, rows, warnings), categories


def _replayed(rows: Sequence[Row], cards: Sequence[Card], form: Form, warnings: list[str]) -> list[Response]:
    """A file with neither rule nor feedback is taken for the standard procedure."""
    if len(rows) > form.cards:
        raise InputError(f"{rows[form.cards].where} is past the {form.cards} trials of one game")
    game = Game(cards, form)
    for row in rows:
        if game.over:
            warnings.append(f"{row.where} and any after it are not scored: the sixth category ended the game")
            break
        game.answer(trial_cells.key(row, "choice"))
    return list(game.trials)


def _as_recorded(
    cards: Sequence[Card] | None,
    choices: Sequence[int | None],
    rules: Sequence[int] | None,
    told: Sequence[bool] | None,
    paper: bool,
) -> list[Response]:
    """Either of `rules` and `told` may be missing, and is then worked out from the other and the cards."""
    if told is None:
        assert cards is not None
        assert rules is not None
        told = [cards[at][rule] == choices[at] for at, rule in enumerate(rules)]
    stages = schedule.stages_by_rule(rules) if rules else schedule.stages_by_feedback(told, paper)
    trials = [
        Response(
            cards[at] if cards else None, choices[at], stages[at], rules[at] if rules else None, right, right
        )
        for at, right in enumerate(told)
    ]
    return schedule.with_rules(trials) if cards and not rules else trials


def _doubts(rows: Sequence[Row], trials: Sequence[Response]) -> list[str]:
    doubts = []
    odd = [
        (row, trial, RULES[trial.rule])
        for row, trial in zip(rows, trials, strict=True)
        if trial.card is not None
        and trial.rule is not None
        and (trial.rule in trial.matches) != trial.correct
    ]
    if odd:
        row, trial, rule = odd[0]
        doubts.append(
            f"{row.where} is marked {'correct' if trial.correct else 'wrong'}, but not by the rule in force, "
            f"{rule}. Feedback and rule disagree on {len(odd)} of {len(rows)} trials, and the feedback is "
            "scored; perseveration does not hold if the game had other key cards"
        )
    if len(rows) > Form.FULL.cards and not trial_cells.has(rows, "trial"):
        doubts.append(
            f"{rows[Form.FULL.cards].where} is past the usual 128 trials, and is scored as the same game"
        )
    return doubts


def _timed(trials: list[Response], rows: Sequence[Row], warnings: list[str]) -> list[Response]:
    try:
        times = trial_cells.milliseconds(rows)
    except InputError as error:
        warnings.append(f"{error}, so the player's reaction times are left out")
        return trials
    return [
        trial if trial.choice is None else replace(trial, milliseconds=time)
        for trial, time in zip(trials, times, strict=False)
    ]
