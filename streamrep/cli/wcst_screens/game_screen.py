"""One screen of a game: the key cards, the card to sort, and a note on each side of it."""

from dataclasses import dataclass

from rich.align import Align
from rich.console import Console, ConsoleOptions, Group, RenderableType, RenderResult
from rich.table import Column, Table
from rich.text import Text

from streamrep.adapters.wcst.cards import KEYS, Card
from streamrep.adapters.wcst.game import Trial
from streamrep.cli.wcst_screens.card_faces import HEIGHT, WIDTH, face

_COLUMNS = len(KEYS) * (WIDTH + 1) - 1
_ROWS = 2 * HEIGHT + 3
NOTE_WIDTH = (_COLUMNS - WIDTH) // 2 - 2

KEYS_IN_WORDS = "Keys: " + ", ".join(f"[{number}] {key}" for number, key in enumerate(KEYS, 1))


def verdict(trial: Trial) -> str:
    return "Right" if trial.feedback else "Wrong"


@dataclass(frozen=True, slots=True)
class Scene:
    """Where the terminal is too small for pictures or cannot encode them, the scene is given in words.

    Attributes:
        last: The latest answer, whose feedback goes under its key card.
    """

    title: str
    number: int
    card: Card
    last: Trial | None
    left: RenderableType
    right: RenderableType
    keys: str

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        if options.ascii_only or options.max_width < _COLUMNS or options.size.height < _ROWS:
            card = Text(f"Card {self.number}: {self.card}", "bold")
            yield Group(KEYS_IN_WORDS, "", card, "", self.left, self.right, self.keys)
            if not options.ascii_only:
                yield Text(f"Enlarge the window to {_COLUMNS + 1}×{_ROWS + 1} to see the cards.", "dim")
            return
        yield Align.center(self._pictures(), width=_COLUMNS, vertical="middle", height=options.size.height)

    def _pictures(self) -> Group:
        chosen = self.last.choice if self.last else None
        keys = Table.grid(*(Column(width=WIDTH) for _ in KEYS), padding=(0, 1, 0, 0))
        keys.add_row(*(face(card, f"[{key + 1}]", key == chosen) for key, card in enumerate(KEYS)))
        keys.add_row(*(_banner(self.last) if self.last and key == chosen else "" for key in range(len(KEYS))))
        hand = Table.grid(
            *(Column(width=width, vertical="middle") for width in (NOTE_WIDTH, WIDTH, NOTE_WIDTH)),
            padding=(0, 2, 0, 0),
        )
        named = Group(Text(str(self.card), "bold"), self.right)
        hand.add_row(self.left, face(self.card, f"card {self.number}"), named)
        return Group(
            Text(self.title, "bold", justify="center"), keys, hand, Text(self.keys, "dim", justify="center")
        )


def _banner(trial: Trial) -> Text:
    """Right and wrong differ in word, sign and fill, and their colours are not red against green."""
    if trial.feedback:
        return Text(f"✓ {verdict(trial)}".center(WIDTH), "bold color(33)")
    return Text(f"✗ {verdict(trial)}".center(WIDTH), "bold reverse color(208)")
