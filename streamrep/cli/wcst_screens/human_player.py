"""Where a person sits: at the full screen, or at the far end of a pipe."""

import io
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from rich.console import Console
from rich.text import Text

from streamrep.adapters.wcst.game import Game
from streamrep.adapters.wcst.session import Seat
from streamrep.cli.wcst_screens.game_screen import KEYS_IN_WORDS, Scene, verdict
from streamrep.cli.wcst_screens.terminal import QUIT, Terminal, opened
from streamrep.core.errors import InputError

_ANSWERS = "1234"
_INSTRUCTIONS = "Which key card does this card go with? You will not be told the rule, only right or wrong."
_LAST_LOOK = 0.7  # seconds for the last card's feedback


@contextmanager
def seated(console: Console) -> Iterator[Seat]:
    if not sys.stdin.isatty():
        yield _Lines(_piped(), None)
        return
    with opened(console) as terminal:
        yield (_Screen if terminal.drawable else _Lines)(_pressed(terminal), terminal)


@dataclass
class _Screen:
    answers: Iterator[int]
    terminal: Terminal
    timed = True

    def present(self, game: Game) -> None:
        """Nothing here may hint at the rule, the run of correct answers or the categories."""
        last = game.trials[-1] if game.trials else None
        note = Text(_INSTRUCTIONS)
        if last:
            put = f"You put {last.card} under key {last.choice + 1}. "
            note = Text.assemble((put, "dim"), (f"{verdict(last)}.", "bold"))
        number = len(game.trials) + (not game.over)
        card = game.deck[number - 1]
        prompt = "That was the last card." if game.over else "Press 1, 2, 3 or 4."
        scene = Scene("Card sorting", number, card, last, note, prompt, "1-4 sort    q stop")
        self.terminal.show(scene, afresh=True)
        if game.over:
            self.terminal.key("", _LAST_LOOK)


@dataclass
class _Lines:
    """With no terminal the answers are piped, and may have been written long before their cards."""

    answers: Iterator[int]
    terminal: Terminal | None

    @property
    def timed(self) -> bool:
        return self.terminal is not None

    def present(self, game: Game) -> None:
        """Whole lines, flushed, so that another program can read a card before it answers."""
        last = game.trials[-1] if game.trials else None
        if self.terminal:
            self.terminal.discard_typed()
        print(f"  key {last.choice + 1}: {verdict(last)}" if last else KEYS_IN_WORDS)
        print("" if game.over else f"Card {len(game.trials) + 1}: {game.card}", flush=True)


def _pressed(terminal: Terminal) -> Iterator[int]:
    while (key := terminal.key(_ANSWERS)) and key != QUIT:
        yield _ANSWERS.index(key)


def _piped() -> Iterator[int]:
    stream = io.TextIOWrapper(sys.stdin.buffer, encoding="utf-8-sig", errors="replace")
    line = 1
    while (char := stream.read(1)) and char.lower() != QUIT:
        line += char == "\n"
        if char in _ANSWERS:
            yield _ANSWERS.index(char)
        elif not char.isspace() and char not in ",;":
            raise InputError(f"standard input, line {line}: {char!r} is not an answer; use 1, 2, 3, 4 or q")
