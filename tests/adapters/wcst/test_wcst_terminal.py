"""The real command, on a pseudo-terminal of 80×24."""

import csv
import io
import os
import re
import select
import signal
import subprocess
import sys
import termios
import time

import pytest
from rich.console import Console
from rich.text import Text
from slow import slow

from streamrep.adapters.wcst.cards import PACK
from streamrep.cli.wcst_screens.card_faces import face
from streamrep.cli.wcst_screens.game_screen import Scene

BY_NAME = {str(card): card for card in PACK}
HOME, RESTORE = "\x1b[H", "\x1b[?1049l\x1b[?25h"
CALL = ("-m", "streamrep")


class Session:
    def __init__(self, arguments, python, **environment):
        self.master, self.slave = os.openpty()
        termios.tcsetwinsize(self.slave, (24, 80))
        self.modes = termios.tcgetattr(self.slave)
        inherited = {name: value for name, value in os.environ.items() if name not in ("COLUMNS", "LINES")}
        self.process = subprocess.Popen(
            [sys.executable, *python, "wcst", *map(str, arguments)],
            stdin=self.slave,
            stdout=self.slave,
            stderr=self.slave,
            env={**inherited, "TERM": "xterm-256color", "PYTHONIOENCODING": "utf-8", **environment},
            # A background job inherits an ignored SIGINT, which a program in a terminal does not.
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        )
        self.unread = b""

    def until(self, text):
        """What is written up to the next `text`."""
        while text.encode() not in self.unread:
            assert select.select([self.master], [], [], 60)[0], self.unread.decode()
            self.unread += os.read(self.master, 65536)
        before, _, self.unread = self.unread.partition(text.encode())
        return before.decode() + text

    def frame(self):
        self.until(HOME)
        return Text.from_ansi(self.until("q stop").replace("\r", "")).plain

    def press(self, keys):
        os.write(self.master, keys.encode())


@pytest.fixture
def start():
    sessions = []

    def begin(*arguments, python=CALL, **environment):
        sessions.append(Session(arguments, python, **environment))
        return sessions[-1]

    yield begin
    for session in sessions:
        session.process.kill()
        session.process.wait()
        os.close(session.master)
        os.close(session.slave)


def saved(path):
    return list(csv.DictReader(path.read_text().splitlines()))


@slow
def test_a_whole_game_played_from_the_screen(start, tmp_path):
    session = start("play", "--seed", 2, "--out", tmp_path / "game.csv", NO_COLOR="1")
    rule, told = 0, []
    while True:
        frame = session.frame()
        assert len(frame.splitlines()) <= 24
        assert max(map(len, frame.splitlines())) <= 80
        told += re.findall("[✓✗]", frame)
        if "the last card" in frame:
            break
        rule = (rule + ("✗ Wrong" in frame)) % 3
        card = BY_NAME[re.search(r"│  ([a-z]+ [a-z]+ [a-z]+)", frame)[1]]
        session.press(str(card[rule] + 1))
    session.until(RESTORE)
    ending = session.until("other error")
    assert session.process.wait() == 0
    assert termios.tcgetattr(session.slave) == session.modes
    rows = saved(tmp_path / "game.csv")
    assert [row["correct"] for row in rows] == [str(int(sign == "✓")) for sign in told]
    assert re.search(r"Categories completed +6 +6", ending)
    assert re.search(r"Errors +5 ", ending)
    assert re.search(rf"Cards sorted +{len(rows)} ", ending)


@slow
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_loses_no_trial_and_restores_the_terminal(start, tmp_path, number):
    session = start("play", "--out", tmp_path / "game.csv")
    session.frame()
    time.sleep(0.2)
    session.press("\x1b[3~\x1b[1;2Ax5\n4")  # Delete, Shift-Up and other keys answer nothing
    assert "card 2" in session.frame()
    (row,) = saved(tmp_path / "game.csv")
    assert row["choice"] == "4"
    assert int(row["reaction_time_ms"]) > 0
    session.process.send_signal(number)
    session.until(RESTORE)
    assert session.process.wait() == 128 + number
    assert termios.tcgetattr(session.slave) == session.modes
    assert saved(tmp_path / "game.csv") == [row]


def test_keys_typed_ahead_sort_no_card(start, tmp_path):
    session = start("play", "--out", tmp_path / "game.csv")
    session.press("11")  # before the first card is drawn
    assert "card 1" in session.frame()
    session.press("2333")
    assert "card 2" in session.frame()
    time.sleep(0.1)
    session.press("44q")
    session.until("Stopped early")
    rows = saved(tmp_path / "game.csv")
    assert [row["choice"] for row in rows] == ["2", "4"]
    assert int(rows[1]["reaction_time_ms"]) >= 100


def test_the_first_card_needs_neither_numpy_nor_numba(start):
    script = "import sys; sys.modules.update(numpy=None, numba=None); from streamrep.cli import main; main()"
    session = start("play", python=("-c", script))
    assert "card 1" in session.frame()
    session.press("q")
    session.until("Stopped early")
    assert session.process.wait() == 0


def test_watch_shows_the_belief_and_the_switch(start):
    session = start("watch", "--seed", 1, "--delay", 1000)
    for _ in range(13):
        frame = session.frame()
        session.press("n")
    assert "Switch detected" in frame
    assert re.search(r"shape +█{13,}░* +9\d%", frame)
    session.frame()
    session.press(" ")
    assert "space resume" in session.frame()
    session.press("q")
    assert re.search(r"Cards sorted +14", session.until("other error"))


def drawn(renderable, width=80, height=24, encoding="utf-8"):
    file = io.TextIOWrapper(io.BytesIO(), encoding)
    Console(file=file, width=width, height=height, color_system=None).print(renderable)
    file.seek(0)
    return file.read()


def test_every_card_looks_different_without_colour():
    assert len({drawn(face(card, "")) for card in PACK}) == 64


@pytest.mark.parametrize("terminal", [{"width": 60}, {"height": 20}, {"encoding": "ascii"}])
def test_a_poor_terminal_gets_the_cards_in_words(terminal):
    text = drawn(Scene("", 7, BY_NAME["two blue stars"], None, "", "", ""), **terminal)
    assert "Card 7: two blue stars" in text
    assert "[1] one red triangle" in text
