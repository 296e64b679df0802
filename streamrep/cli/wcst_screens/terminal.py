"""Single key presses and a full screen, both given back however the program ends."""

import os
import re
import select
import signal
import sys
import time
from collections import deque
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from rich.console import Console, RenderableType, ScreenContext
from rich.control import Control

QUIT = "q"
_END_OF_INPUT = "\x04"
# Delete, F5 and Ctrl-arrows send sequences with digits in them, which are not answers.
_ESCAPES = re.compile(r"\x1b(\[[0-?]*[ -/]*[@-~]|O.|[^\x1b])?")
_RESIZE_POLL = 0.1


class Terminal:
    """What `opened` yields. It is not `drawable` if standard output is a pipe or a dumb terminal."""

    def __init__(self, console: Console, screen: ScreenContext | None) -> None:
        self.drawable = screen is not None
        self._console, self._screen = console, screen
        self._size = console.size
        self._typed: deque[str] = deque()

    def show(self, *frame: RenderableType, afresh: bool = False) -> None:
        """Draw a frame or, given none, the last one again. `afresh` forgets keys pressed before it shows."""
        self._size = self._console.size
        if self._screen:
            with self._console:  # one write, over the last frame, so that nothing flickers
                self._console.control(Control.home())
                self._screen.update(*frame)
                if afresh:
                    self.discard_typed()

    def key(self, wanted: str, timeout: float = float("inf")) -> str | None:
        """Wait for one of the `wanted` keys or QUIT. None if the time runs out."""
        end = time.monotonic() + timeout
        while True:
            if self._size != self._console.size:
                self.show()
            self._listen(0 if self._typed else min(max(end - time.monotonic(), 0), _RESIZE_POLL))
            while self._typed:
                if (key := self._typed.popleft()) in wanted + QUIT:
                    return key
            if time.monotonic() >= end:
                return None

    def discard_typed(self) -> None:
        """Forget every key pressed so far, but for QUIT."""
        while self._listen(0) and QUIT not in self._typed:
            self._typed.clear()
        self._typed = deque(QUIT if QUIT in self._typed else "")

    def _listen(self, seconds: float) -> bool:
        """Whether anything came."""
        if not select.select([sys.stdin] if sys.stdin.isatty() else [], [], [], seconds)[0]:
            return False
        text = os.read(sys.stdin.fileno(), 4096).decode(errors="ignore") or QUIT
        self._typed += _ESCAPES.sub("", text).lower().replace(_END_OF_INPUT, QUIT)
        return True


@contextmanager
def opened(console: Console) -> Iterator[Terminal]:
    with ExitStack() as stack:
        for number in (signal.SIGTERM, signal.SIGQUIT, signal.SIGHUP):
            stack.callback(signal.signal, number, signal.signal(number, lambda got, _: sys.exit(128 + got)))
        # Ctrl-Z would leave the shell on this screen, with no cursor.
        stack.callback(signal.signal, signal.SIGTSTP, signal.signal(signal.SIGTSTP, signal.SIG_IGN))
        if sys.stdin.isatty():
            import termios
            import tty

            # Flushing on the way out keeps a press past the last card from reaching the shell.
            stack.callback(termios.tcsetattr, sys.stdin, termios.TCSAFLUSH, termios.tcgetattr(sys.stdin))
            tty.setcbreak(sys.stdin, termios.TCSANOW)
        drawable = sys.stdout.isatty() and not console.is_dumb_terminal
        yield Terminal(console, stack.enter_context(console.screen()) if drawable else None)
