"""Draw a card, with four pixels to a character."""

from rich import box
from rich.panel import Panel
from rich.text import Text

from streamrep.adapters.wcst.cards import NAMES, Card

WIDTH, HEIGHT = 19, 10  # of a card, in characters

# Each is legible on black and on white. The card also names its colour, for those who cannot tell by sight.
_INKS = ("color(196)", "color(35)", "color(178)", "color(33)")

_SHAPES = """
......##...... ......##...... .....####..... ....######....
.....####..... .....####..... .....####..... .############.
....######.... ############## .############. ##############
...########... ..##########.. .############. ##############
..##########.. ....######.... .....####..... ##############
.############. ...###..###... .....####..... .############.
############## ..##......##.. .............. ....######....
"""
_SPRITES = list(zip(*map(str.split, _SHAPES.strip().splitlines()), strict=True))

# The top left pixel of each symbol, on a card of one, two, three or four.
_PLACES = (
    ((10, 4),),
    ((2, 0), (18, 8)),
    ((10, 0), (2, 8), (18, 8)),
    ((2, 0), (18, 0), (2, 8), (18, 8)),
)
_QUADRANTS = " ▘▝▀▖▌▞▛▗▚▐▜▄▙▟█"


def face(card: Card, caption: str, chosen: bool = False) -> Panel:
    cells = [[0] * (WIDTH - 2) for _ in range(HEIGHT - 2)]
    for left, top in _PLACES[card.number]:
        for y, row in enumerate(_SPRITES[card.shape], top):
            for x, pixel in enumerate(row, left):
                cells[y // 2][x // 2] |= (pixel == "#") << (x % 2 + 2 * (y % 2))
    ink = _INKS[card.color]
    return Panel(
        Text("\n".join("".join(_QUADRANTS[cell] for cell in row) for row in cells), ink),
        box.HEAVY if chosen else box.ROUNDED,
        title=Text(NAMES[0][card.color], ink),
        subtitle=Text(caption, "bold"),
        width=WIDTH,
        height=HEIGHT,
        padding=0,
    )
