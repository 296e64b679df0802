"""A class's files, in the layouts of other programs."""

import csv
import json
import re

import pytest
from typer.testing import CliRunner

from streamrep import InputError
from streamrep.adapters.wcst.cards import RULES
from streamrep.adapters.wcst.class_files import read
from streamrep.adapters.wcst.class_plot import accuracy, shadow
from streamrep.adapters.wcst.reaction_times import reaction_times
from streamrep.adapters.wcst.scoring import Style, score
from streamrep.cli.wcst import app

# Each card is 3, 1, 2, so key 3 sorts by colour, key 1 by shape and key 2 by number.
KEY = {"C": 3, "F": 1, "N": 2, "O": 4}
NUMBER_FIRST = [("number", "FF" + "N" * 10), ("color", "NNF" + "C" * 10), ("shape", "CF")]
PEBL = (
    "subnum,trial,run,rule,lastrule,color,shape,number,resp,corr,last_corr,"
    "corr_col,corr_shape,corr_num,persev,persev_err,abstime,rt"
)


def trials(stages):
    """The rule, key and feedback of each trial."""
    return [
        (rule, KEY[answer], int(answer == "CFN"[RULES.index(rule)]))
        for rule, answers in stages
        for answer in answers
    ]


def table(stages, subject="a", columns="subject,trial,rule,color,shape,number,resp,corr"):
    rows = [
        {"subject": subject, "trial": n, "rule": rule, "color": 3, "shape": 1, "number": 2}
        | {"resp": key, "corr": right}
        for n, (rule, key, right) in enumerate(trials(stages), 1)
    ]
    return [columns, *(",".join(str(row[name]) for name in columns.split(",")) for row in rows)]


def headline(record, style=Style.HEATON):
    scores = score(record, style)
    return scores.trials, scores.errors, scores.perseverative_errors, scores.categories


def run(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


@pytest.fixture
def write(tmp_path):
    def make(lines, name="class.csv"):
        (tmp_path / name).write_text("\n".join(lines) + "\n")
        return tmp_path / name

    return make


@pytest.mark.parametrize("own", ["rule,corr", "rule", "corr"])
def test_a_files_own_rule_or_feedback_decides(write, own):
    found = read([write(table(NUMBER_FIRST, columns=f"color,shape,number,resp,{own}"))])
    assert (headline(found.records[0]), found.warnings) == ((27, 6, 4, 2), [])
    assert headline(found.records[0], Style.PEBL) == (27, 6, 3, 2)


def test_a_disagreement_is_reported_and_the_feedback_is_scored(write):
    lines = table(NUMBER_FIRST)
    lines[1] = lines[1][:-1] + "1"
    found = read([write(lines)])
    assert score(found.records[0]).errors == 5
    assert re.search("line 2 is marked correct.*disagree on 1 of 27", *found.warnings)


@pytest.mark.parametrize(
    ("stages", "categories", "note"),
    [
        ([("color", "F" + "C" * 6), ("shape", "CC" + "F" * 6), ("number", "FN")], 2, "after 6 correct"),
        ([("color", "FCCCC"), ("shape", "CCFFF"), ("number", "FN")], None, "every 5 cards"),
        ([("color", "C" * 12), ("shape", "CFF"), ("number", "FN")], 1, "after no set run"),
    ],
)
def test_another_schedule_is_followed_and_named(write, stages, categories, note):
    found = read([write(table(stages))])
    assert found.records[0].categories == categories
    assert note in found.warnings[0]


@pytest.mark.parametrize(("color", "shape"), [("Yellow", "Triangle"), ("Blue", "Cross")])
def test_pebl_with_its_usual_or_shuffled_key_cards(write, color, shape):
    nine = [
        (rule, "O" + answer * 10) for rule, answer in [("shape", "F"), ("color", "C"), ("number", "N")] * 3
    ]
    lines = [
        f"7,{n},1,{RULES.index(rule) + 1},-1,{color},{shape},2,{key},{right},0,"
        f"{int(key == 3)},{int(key == 1)},{int(key == 2)},0,0,{9000 * n},850"
        for n, (rule, key, right) in enumerate(trials(nine), 1)
    ]
    found = read([write([PEBL, *lines])])
    (record,) = found.records
    assert (record.subject, headline(record), found.warnings) == ("7", (99, 9, 0, 9), [])
    assert reaction_times(record.trials).median_rt_ms == 850


@pytest.mark.parametrize("gap", [" ", "\t", ";"])
def test_psytoolkit_has_no_header_and_other_key_cards(write, gap):
    # Under its key cards, two blue circles are 3, 1, 2.
    stages = [("color", "F" + "C" * 9), ("shape", "CC" + "F" * 8)]
    lines = [
        f"circle2blue 1 1 {n % 10 + 1} {rule} circle 2 blue 900 {2 - right} {key} {1 - right} 0 0"
        for n, (rule, key, right) in enumerate(trials(stages))
    ]
    lines.append("circle2blue 2 1 1 number circle 2 blue 10000 3 0 1 0 1")
    found = read([write([line.replace(" ", gap) for line in lines], "ana.txt")])
    (record,) = found.records
    assert (record.subject, headline(record), found.warnings) == ("ana", (21, 4, 2, None), [])
    assert (record.trials[-1].choice, record.trials[-1].milliseconds) == (None, None)


def test_hbayesdm_is_scored_from_feedback_and_wholly_with_its_answer_sheet(write):
    rows = [f"{key}\t{right}\t{who}" for who in (1, 2) for _, key, right in trials(NUMBER_FIRST)]
    data = write(["choice\toutcome\tsubjID", *rows], "data.txt")
    found = read([data])
    assert [headline(record) for record in found.records] == [(27, 6, None, 2)] * 2
    assert "--deck" in found.warnings[0]
    lines = [name + f"\t{key}" * 30 for name, key in (("Color", 3), ("Form", 1), ("Number", 2))]
    sheet = write(["".join(f"\t{n + 1}" for n in range(30)), *lines], "sheet.txt")
    for deck in (sheet, write(["number,color,shape", *["two,yellow,triangle"] * 27], "deck.csv")):
        assert [headline(record) for record in read([data], deck).records] == [(27, 6, 4, 2)] * 2
    short = write(["color,shape,number", "3,1,2"], "short.csv")
    assert "past the 1 cards of the deck" in read([data], short).failures[0]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("b,3,number,3,1,2,7,1", "line 31, column 'resp'"),
        ("b,3,number,3,1,2,,1", "line 31, column 'resp': the cell is empty"),
        ("b,3,size,3,1,2,2,1", "line 31, column 'rule'"),
        ("b,3,number,3,1,2,2,2", "line 31, column 'corr'"),
        ("b,9,number,3,1,2,2,1", "line 31, column 'trial'"),
        (",3,number,3,1,2,2,1", "line 31, column 'subject'"),
    ],
)
def test_one_bad_player_is_reported_and_the_rest_are_scored(write, line, message):
    lines = [*table(NUMBER_FIRST), *table(NUMBER_FIRST, "b")[1:], *table(NUMBER_FIRST, "c")[1:]]
    lines[30] = line
    result = run("score", write(lines), "--json")
    assert [row["subject"] for row in json.loads(result.stdout)] == ["a", "c"]
    assert re.search(f"player b: .*{message}", result.stderr)
    assert result.exit_code == 1


@pytest.mark.parametrize(("column", "option"), [("Participant", None), ("ID", None), ("kod", "kod")])
def test_players_may_take_turns_under_any_column_name(write, column, option):
    first, second = table(NUMBER_FIRST), table(NUMBER_FIRST, "b")
    mixed = [line for pair in zip(first[1:], second[1:], strict=True) for line in pair]
    found = read([write([first[0].replace("subject", column), *mixed])], subject=option)
    assert [(record.subject, *headline(record)) for record in found.records] == [
        ("a", 27, 6, 4, 2),
        ("b", 27, 6, 4, 2),
    ]


def test_names_that_differ_only_in_case_are_two_players_and_draw_a_warning(write):
    found = read([write([*table(NUMBER_FIRST, "Ana"), *table(NUMBER_FIRST, "ana")[1:]])])
    assert len(found.records) == 2
    assert "Ana and ana" in found.warnings[0]


def test_a_mistyped_name_draws_a_warning(write):
    lines = table(NUMBER_FIRST, "Ana", "subject,resp,corr")
    lines[5] = lines[5].replace("Ana", "Ana.")
    assert re.search("Ana.: .*line 6 starts a game of 3 trials or fewer", read([write(lines)]).warnings[-1])


def test_another_encoding_is_asked_for_and_read(tmp_path):
    path = tmp_path / "class.csv"
    path.write_text("\n".join(table(NUMBER_FIRST, "José")), "cp1252")
    assert "--encoding" in read([path]).failures[0]
    assert read([path], encoding="cp1252").records[0].subject == "José"
    with pytest.raises(InputError, match="text codec"):
        read([path], encoding="plain")


def test_many_files_give_a_row_each_with_the_json_keys(write, tmp_path):
    files = [write(table(NUMBER_FIRST, name), f"{n}.csv") for n, name in enumerate(["=1+1", "b\x1b[2J"])]
    out, plot = tmp_path / "scores.csv", tmp_path / "class.png"
    result = run("score", *files, tmp_path / "lost.csv", "--csv", out, "--plot", plot)
    assert "lost.csv does not exist" in result.stderr
    assert "\x1b" not in result.stdout
    assert re.search(r"Median +27 +6 +4 +2", result.stdout)
    assert plot.read_bytes().startswith(b"\x89PNG")
    again = run("score", *files, out, "--csv", out, "--json")  # as `*.csv` would have it
    rows = list(csv.DictReader(out.read_text().splitlines()))
    assert [list(row) for row in rows] == [list(row) for row in json.loads(again.stdout)]
    assert (rows[0]["subject"], rows[0]["errors"], again.exit_code) == ("'=1+1", "6", 0)


def test_results_never_replace_a_players_file(write):
    first, second = write(table(NUMBER_FIRST), "a.csv"), write(table(NUMBER_FIRST), "b.csv")
    with pytest.raises(InputError, match="new name"):
        run("score", "--csv", first, second)
    assert first.read_text() == second.read_text()


@pytest.mark.parametrize(
    "spell",
    [
        str,
        "{:,}".format,
        "{}.0".format,
        "{:,.1f}".format,
        lambda ms: f"{ms:_},0".replace("_", "."),
        lambda ms: f"{ms:_},00".replace("_", "\u202f"),
        lambda ms: "".join(chr(0xFF10 + int(digit)) for digit in str(ms)),
        lambda ms: str(ms / 1000),
        lambda ms: f"{ms / 1000:.3f}".replace(".", ","),
    ],
)
def test_reaction_times_and_their_costs(write, spell):
    stages = [("color", "COCOCOCO" + "C" * 10), ("shape", "CN" + "F" * 4)]
    times = [9000, 800, 1100, 800, 1100, 800, 1100, 800, 1100, *[800] * 10, 1500, 1750, 800, 800, 800]
    lines = [f'{line},"{time}"' for line, time in zip(table(stages), ["rt", *map(spell, times)], strict=True)]
    found = reaction_times(read([write(lines)]).records[0].trials)
    assert (found.median_rt_ms, found.error_cost_ms, found.switch_cost_ms) == (800, 300, 825)


def test_an_unreadable_time_costs_only_the_times(write):
    found = read([write(["color,shape,number,resp,rt", "1,1,1,1,500", "1,1,1,1,slow", "1,1,1,1,600"])])
    assert reaction_times(found.records[0].trials).median_rt_ms is None
    assert "line 3, column 'rt'" in found.warnings[0]


def test_accuracy_after_a_change_beside_the_agents(write):
    (record,) = read([write(table(NUMBER_FIRST))]).records
    assert accuracy([record.trials]).tolist() == [[0, 0.5, 0, *[1] * 7]]
    agent = accuracy([shadow(record.trials, seed) for seed in range(20)]).mean(axis=0)
    assert (agent[0], *agent[2:]) == (0, *[1] * 8)  # it cannot foresee a change, and needs two tries at most
