"""Show a machine player's game, with its belief in each rule and the switches that it detects."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from rich.console import Console, Group, RenderableType
from rich.text import Text

from streamrep.adapters.wcst.cards import RULES
from streamrep.adapters.wcst.game import Game
from streamrep.adapters.wcst.players import Kind
from streamrep.cli.wcst_screens.game_results import mark_line, rule_line
from streamrep.cli.wcst_screens.game_screen import KEYS_IN_WORDS, NOTE_WIDTH, Scene, verdict
from streamrep.cli.wcst_screens.terminal import QUIT, opened

if TYPE_CHECKING:
    from streamrep.adapters.wcst.players.base import Move

_PAUSE, _STEP = " ", "n"
_LINGER = 3  # a detected switch stays on the screen this many times as long
_BAR = 15


def spectate(console: Console, game: Game, kind: Kind, seed: int, delay: float) -> None:
    title = f"Watching the {kind.label} player"
    with opened(console) as terminal:
        if terminal.drawable:
            terminal.show(Scene(title, 1, game.card, None, "", "Loading the player...", ""))
        else:
            print(KEYS_IN_WORDS)
        from streamrep.adapters.wcst.players.base import moves

        seen: list[Move] = []
        paused = False
        for move in moves(kind.build(seed), game):
            seen.append(move)
            if not terminal.drawable:
                print(_line(len(seen), move))
                continue
            notes = _truth(game, seen), _mind(move, console.options.ascii_only)
            key: str | None = _PAUSE
            while key == _PAUSE:
                keys = f"space {'resume' if paused else 'pause'}    n next card    q stop"
                terminal.show(Scene(title, len(seen), move.trial.card, move.trial, *notes, keys))
                wait = float("inf") if paused else delay * (1 if move.dropped is None else _LINGER)
                key = terminal.key(_PAUSE + _STEP, wait)
                paused ^= key == _PAUSE
            if key == QUIT:
                return


def _news(move: "Move") -> str:
    if move.found is None:
        return ""
    if move.dropped is None:
        return f"Rule found: {RULES[move.found]}"
    return f"Switch detected: {RULES[move.dropped]} to {RULES[move.found]}"


def _feedback(move: "Move") -> str:
    return verdict(move.trial) + ("" if move.trial.feedback == move.trial.correct else " (false)")


def _line(number: int, move: "Move") -> str:
    shares = [] if move.belief is None else zip(RULES, move.belief, strict=True)
    belief = " ".join(f"{rule} {share:4.0%}" for rule, share in shares)
    sort = f"{number:3} {move.trial.card!s:22} key {move.trial.choice + 1} {_feedback(move)}"
    return f"{sort}  {belief}".rstrip() + (f"\n    {_news(move)}" if move.found is not None else "")


def _truth(game: Game, seen: Sequence["Move"]) -> RenderableType:
    """What the audience knows and the player does not, with the latest trials."""
    trial = seen[-1].trial
    detections = Text("".join(" " if move.dropped is None else "^" for move in seen), "bold")
    strips = (rule_line(game.trials), mark_line(game.trials), detections)
    return Group(
        Text.assemble("Hidden rule: ", (RULES[trial.rule], "bold")),
        f"Told: {_feedback(seen[-1])}",
        "",
        *(strip[max(len(seen) - NOTE_WIDTH, 0) :] for strip in strips),
        Text("P, x error  ^ switch seen", "dim"),
    )


def _mind(move: "Move", ascii_only: bool) -> RenderableType:
    if move.belief is None:
        return "\nThis player has no notion of a rule. It goes by cards and keys alone."
    full, empty = "#." if ascii_only else "█░"
    bars = (
        f"{rule:6} {(full * round(share * _BAR)).ljust(_BAR, empty)} {share:4.0%}"
        for rule, share in zip(RULES, move.belief, strict=True)
    )
    news = _news(move).replace(": ", ":\n") or "\n"
    return Group("", "Belief after this card", *bars, "", Text.assemble((news, "bold reverse")))
