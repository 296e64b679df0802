"""Text in any script on a plot. Matplotlib's own font has no Chinese, Hindi or Thai, and would draw boxes."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

from matplotlib import font_manager, rc_context
from matplotlib.text import Text


@contextmanager
def legible(texts: Sequence[Text], format: str) -> Iterator[None]:
    """Save the figure within this. Installed fonts fill in the characters that the usual one lacks.

    Where none has a character, an SVG leaves its text to the viewer's fonts, and other formats give its code.
    """
    missing = _lacking(font_manager.findfont(font_manager.FontProperties()), _characters(texts))
    families = []
    for path in sorted(font_manager.findSystemFonts()) if missing else ():
        with suppress(OSError, RuntimeError, ValueError):  # a damaged font, or one of bitmaps
            if (rest := _lacking(path, missing)) != missing:
                font_manager.fontManager.addfont(path)
                families.append(font_manager.get_font(path).family_name)
                if not (missing := rest):
                    break
    for text in texts:
        text.set_fontfamily([*text.get_fontfamily(), *families])
        if missing and format != "svg":
            text.set_text(text.get_text().translate({ord(char): ascii(char)[1:-1] for char in missing}))
    if missing and format == "svg":
        with rc_context({"svg.fonttype": "none"}), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing from|Matplotlib currently does not support")
            yield
    else:
        yield


def _characters(texts: Sequence[Text]) -> set[str]:
    return {char for text in texts for char in text.get_text() if not char.isascii()}


def _lacking(path: str, characters: set[str]) -> set[str]:
    font = font_manager.get_font(path)
    return {char for char in characters if not font.get_char_index(ord(char))}
