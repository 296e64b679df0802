"""The scores of one or more games side by side, and their timelines."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict

from rich import box
from rich.console import Group
from rich.table import Column, Table
from rich.text import Text

from streamrep.adapters.wcst.cards import RULES
from streamrep.adapters.wcst.game import Game, Record, Response
from streamrep.adapters.wcst.reaction_times import reaction_times
from streamrep.adapters.wcst.scoring import Style, perseverative, score, stages_of

_LABELS = {
    "trials": "Cards sorted",
    "correct": "Correct",
    "errors": "Errors",
    "perseverative_errors": "  perseverative",
    "nonperseverative_errors": "  non-perseverative",
    "perseverative_responses": "Perseverative responses",
    "categories": "Categories completed",
    "trials_to_first_category": "Trials to first category",
    "failures_to_maintain_set": "Failures to maintain set",
    "conceptual_level_responses": "Conceptual-level responses",
    "median_rt_ms": "Median reaction time, ms",
    "median_rt_correct_ms": "  correct answers",
    "median_rt_error_ms": "  errors",
    "error_cost_ms": "Cost of an error, ms",
    "switch_cost_ms": "Cost of a switch, ms",
}
STYLES = {Style.HEATON: "Heaton-style", Style.PEBL: "PEBL-style"}
_RULE_INKS = ("color(170)", "color(37)", "default")
_LINE = 64  # trials


def results(games: Mapping[str, Game | Record], width: int, style: Style = Style.HEATON) -> Group:
    """`games` has a name for each player."""
    scores = [asdict(score(game, style)) | asdict(reaction_times(game.trials)) for game in games.values()]
    table = Table(
        f"Scores, {STYLES[style]}",
        *(Column(name, justify="right") for name in games),
        box=box.SIMPLE_HEAD,
        show_edge=False,
        pad_edge=False,
    )
    for key, label in _LABELS.items():
        if any(column[key] is not None for column in scores):
            table.add_row(label, *(cell(column[key]) for column in scores))

    timelines = Table.grid(Column(style="bold"), Column(style="dim", justify="right"), padding=(0, 1))
    length = max(min(_LINE, width - max(map(len, games)) - 5), 1)
    for name, game in games.items():
        rules, marks = rule_line(game.trials), mark_line(game.trials, style)
        for start in range(0, len(game.trials), length):
            timelines.add_row("" if start else name, str(start + 1), rules[start : start + length])
            timelines.add_row("", "", marks[start : start + length])
    legend = Text("| new rule   . correct   P perseverative error   x other error", "dim")
    return Group(table, "", timelines, legend)


def cell(value: float | None) -> str:
    return "-" if value is None else f"{value:,.0f}"


def rule_line(trials: Sequence[Response]) -> Text:
    """A character for each trial, such as `|color-----|shape--`."""
    line = Text()
    for stage in stages_of(trials):
        length, rule = len(stage), stage[0].rule
        name, ink = ("", "default") if rule is None else (RULES[rule], _RULE_INKS[rule])
        line.append(f"|{name}".ljust(length, "-")[:length], ink)
    return line


def mark_line(trials: Sequence[Response], style: Style = Style.HEATON) -> Text:
    marks = (
        "." if trial.correct else ("P" if flag else "x", "bold color(208)")
        for trial, flag in zip(trials, perseverative(trials, style), strict=True)
    )
    return Text.assemble(*marks)
