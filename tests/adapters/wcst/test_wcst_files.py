import csv
import json
from dataclasses import asdict

import pytest
from typer.testing import CliRunner

from streamrep import InputError
from streamrep.adapters.wcst.class_files import read
from streamrep.adapters.wcst.game import Form, Game
from streamrep.adapters.wcst.players import Kind
from streamrep.adapters.wcst.players.base import moves
from streamrep.adapters.wcst.scoring import score
from streamrep.cli.wcst import app

HEADER = "color,shape,number,choice\n"


def run(*arguments, stdin=None):
    return CliRunner().invoke(app, list(map(str, arguments)), input=stdin, catch_exceptions=False)


def read_one(path):
    found = read([path])
    if found.failures:
        raise InputError(*found.failures)
    return found.records[0], found.warnings


def rows_of(game):
    return "".join(",".join(str(key + 1) for key in (*t.card, t.choice)) + "\n" for t in game.trials)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "trials.csv"


def test_score_prints_a_worked_example(scripted, path):
    path.write_text(HEADER + rows_of(scripted("C×10 CN C CF CN C CF F F F F N")))
    assert json.loads(run("score", path, "--json").stdout) == {
        "subject": "trials",
        "file": str(path),
        "trials": 21,
        "correct": 16,
        "errors": 5,
        "categories": 1,
        "perseverative_responses": 4,
        "perseverative_errors": 3,
        "nonperseverative_errors": 2,
        "trials_to_first_category": 10,
        "failures_to_maintain_set": 1,
        "conceptual_level_responses": 15,
        "style": "heaton",
        **dict.fromkeys(("median_rt_ms", "median_rt_correct_ms", "median_rt_error_ms")),
        **dict.fromkeys(("error_cost_ms", "switch_cost_ms")),
    }
    assert json.loads(run("score", path, "--json", "--style", "pebl").stdout)["perseverative_errors"] == 4
    lines = [line.strip() for line in run("score", path).stdout.splitlines()]
    assert lines[-3:-1] == ["Player 1 |color----|shape-----", "..........xP.PP.....x"]


@pytest.mark.parametrize(
    "text",
    [
        HEADER + "2,3,4,2\n1,4,1,3\n",
        HEADER + "green,crosses,four,2\nRED, Circle ,one,3",
        "\ufeffClass 3\r\n\r\nChoice;Number;Shape;Colour;by\r\n2,0;4;cross;2;hm\r\n;;;;\r\n3,0;1;4;1;\r\n",
        "trial,color,shape,number,choice,correct\nNaN,2.0,3,4,2,TRUE\n1,1,4,1,3,FALSE\n",
    ],
)
def test_spellings_of_one_game(path, text):
    path.write_bytes(text.encode())
    record, warnings = read_one(path)
    assert (rows_of(record), warnings) == ("2,3,4,2\n1,4,1,3\n", [])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (HEADER + "1,1,1,1\n\npurple,1,1,1\n", "line 4, column 'color': 'purple'.*red, green"),
        (HEADER + "star,1,1,1\n", "line 2, column 'color'"),
        (HEADER + "1,0,1,1\n", "line 2, column 'shape'"),
        (HEADER + "1,1,2.5,1\n", "line 2, column 'number'"),
        (HEADER + "1,1,1,5\n", "line 2, column 'choice'"),
        (HEADER + "1,1,1,TRUE\n", "line 2, column 'choice'"),
        (HEADER + "1,1,1,1\n1,1,1\n", "line 3, column 'choice'"),
        ("color,shape,number\n1,1,1\n", "no choice column"),
        (HEADER, "no trials"),
        (f"trial,{HEADER}1,1,1,1,1\n2,1,1,1,1\n1,1,1,1,1\n", "line 4, column 'trial'.*follow 2"),
        pytest.param(HEADER + "1,1,1,2\n" * 129, "line 130 is past the 128", id="long"),
        pytest.param(HEADER + "1,1,1,2\n" * 1_300_000, "over 10 MB", id="huge"),
        pytest.param(HEADER + "1,1,1,2\n" * 100_000, "over 100,000 lines", id="many"),
    ],
)
def test_bad_files_name_the_cause(path, text, message):
    path.write_text(text)
    with pytest.raises(InputError, match=message):
        read_one(path)


def test_rows_after_the_sixth_category_are_left_out_with_a_warning(path):
    path.write_text(HEADER + "1,1,1,1\n" * 60 + "1,1,1,2\n")
    result = run("score", path, "--json")
    assert json.loads(result.stdout)["errors"] == 0
    assert "line 62" in result.stderr


@pytest.mark.parametrize("form", list(Form))
def test_a_piped_game_is_saved_and_scores_the_same(path, form):
    game = Game.dealt(form, 4, unambiguous=True)
    answers = "\n".join(str(move.trial.choice + 1) for move in moves(Kind.DEEP_Q.build(0), game))
    result = run("play", "--form", form, "--seed", 4, "--unambiguous", "--out", path, stdin=answers)
    assert "Game over" in result.stdout
    assert result.stdout.count(": Right") == score(game).correct
    scored = run("score", path, "--json")
    assert json.loads(scored.stdout).items() >= (asdict(score(game)) | {"median_rt_ms": None}).items()
    assert not scored.stderr


@pytest.mark.parametrize("answers", ["132", "1 3 2\n", "\ufeff1\r\n3\r\n2\r\n", "1,3,2,q,4"])
def test_ways_to_pipe_answers(path, answers):
    assert "Stopped early" in run("play", "--out", path, stdin=answers).stdout
    assert [row["choice"] for row in csv.DictReader(path.read_text().splitlines())] == ["1", "3", "2"]


def test_a_bad_piped_answer_keeps_the_trials_before_it(path):
    with pytest.raises(InputError, match="line 3: '7'"):
        run("play", "--out", path, stdin="1\n2\n7\n")
    assert len(read_one(path)[0].trials) == 2


def test_a_saved_game_is_never_overwritten(path):
    run("play", "--out", path, stdin="q")
    run("play", "--out", path, stdin="1")
    saved = path.read_text()
    with pytest.raises(InputError, match="already exists"):
        run("play", "--out", path, stdin="2")
    assert path.read_text() == saved != ""


def test_watch_through_a_pipe_tells_each_switch():
    lines = run("watch", "--form", "paper", "--seed", 0).stdout.splitlines()
    told = [line.split(": ")[1] for line in lines if "Switch detected" in line]
    assert told == ["color to shape", "shape to number", "number to color", "color to shape"]


@pytest.mark.parametrize("option", [("--noise", "nan"), ("--delay", "-1"), ("--seed", "-1"), ("--form", "9")])
def test_bad_options_are_refused(option):
    result = run("watch", *option)
    assert result.exit_code == 2
    assert option[0] in result.stderr
