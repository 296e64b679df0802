"""Histories in every container and spelling give the same rows, or a message that names the cause."""

import json

import duckdb
import numpy as np
import pandas as pd
import pytest

from streamrep import InputError
from streamrep.tables import read_history

ROWS = [("u1", "a", 3.5), ("Zoë’s", "b", 4.0)]
RECORDS = [dict(zip(("user", "item", "rating"), row, strict=True)) for row in ROWS]
CLEAN = "user,item,rating\nu1,a,3.5\nZoë’s,b,4\n"
QUOTED = '"user";"item";"rating"\n"u1";"a";3,5\n"Zoë’s";"b";4\n'
LINES = "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in RECORDS)
FORMS = {
    "semicolons.csv": QUOTED,
    "tabs.tsv": QUOTED.replace(";", "\t"),
    "bars.csv": QUOTED.replace(";", "|"),
    "spaces.txt": QUOTED.replace(";", "  "),
    "space after quotes.csv": QUOTED.replace(";", " ; "),
    "excel hint.csv": "sep=;\n" + QUOTED,
    "title.csv": "User rating export\n" + CLEAN,
    "old mac.csv": CLEAN.replace("\n", "\r"),
    "colons.dat": CLEAN.replace(",", "::"),
    "recbole.inter": "user_id:token\titem_id:token\trating:float\nu1\ta\t3.5\nZoë’s\tb\t4\n",
    "shop names.csv": CLEAN.replace("user,item", "CustomerID,SKU"),
    "prices.csv": CLEAN.replace("3.5", "$3.50").replace(",4", ",$4"),
    "array.json": json.dumps(RECORDS),
    "indented.json": json.dumps(RECORDS, indent=2),
    "one after another.json": "\n".join(json.dumps(record, indent=2) for record in RECORDS),
    "old mac.jsonl": LINES.replace("\n", "\r"),
    "marked.jsonl": "\ufeff" + LINES,
}


def rows(source, **options):
    history = read_history(source, **options)
    rewards = [None] * len(history) if history.reward is None else history.reward
    return [
        (history.users[user], history.items[item], reward)
        for user, item, reward in zip(history.user, history.item, rewards, strict=True)
    ]


@pytest.mark.parametrize("name", FORMS)
def test_each_form_gives_the_same_rows(name, write):
    assert rows(write(FORMS[name], name)) == ROWS


@pytest.mark.parametrize(
    ("encoding", "name"), [("cp1252", "a.csv"), ("utf-16", "a.jsonl"), ("gb18030", "a.csv")]
)
def test_any_codec_is_read_once_it_is_named(encoding, name, write):
    path = write((CLEAN if name == "a.csv" else LINES).encode(encoding), name)
    assert rows(path, encoding=encoding) == ROWS
    with pytest.raises(InputError, match=r"is not UTF-8 text.*the argument encoding="):
        rows(path)
    with pytest.raises(InputError, match="must name a text codec"):
        rows(path, encoding="hex")


@pytest.mark.parametrize("mark", ["\t", "::", ","])
def test_a_file_with_no_header_is_laid_out_as_movielens_and_says_so(mark, write):
    path = write("5,10,3,900000001\n6,11,4,900000000\n".replace(",", mark), "u.data")
    assert rows(path) == [("6", "11", 4), ("5", "10", 3)]
    assert "has no header" in read_history(path).notes[0]


def test_a_folder_of_parquet_files_is_one_table(tmp_path):
    for part, record in zip(("part-2", "part-10"), RECORDS, strict=True):
        duckdb.from_df(pd.DataFrame([record], dtype=object)).write_parquet(str(tmp_path / f"{part}.parquet"))
    (tmp_path / "_SUCCESS").touch()
    assert rows(tmp_path) == ROWS


def test_ids_keep_their_type_and_whole_floats_are_integers(write, tmp_path):
    frame = pd.DataFrame({"user": [10.0, 9.0], "item": [2**60 + 1, 7]})
    duckdb.from_df(frame).write_parquet(str(tmp_path / "a.parquet"))
    lines = write(frame.to_json(orient="records"), "a.json")
    for source in (frame, frame.set_index("user"), tmp_path / "a.parquet", lines):
        assert repr(rows(source)) == repr([(10, 2**60 + 1, None), (9, 7, None)])
    text = read_history(write(frame.to_csv()))
    assert (text.users, text.notes) == (["9.0", "10.0"], ["The ids in 'user' are text, so '9.0' is not 9."])
    with pytest.raises(InputError, match="too long for a float"):
        rows(frame.astype(float))


def test_rows_that_are_equal_in_every_field_count_once():
    frame = pd.DataFrame(
        {"user": 1, "item": [1, 2, 1, 1, 1], "time": [5, 5, 5, 5, 4], "size": [1, 1, 1, 2, 1]}
    )
    history = read_history(frame)
    assert (history.item.tolist(), history.time.tolist(), history.dropped) == ([0, 0, 1, 0], [4, 5, 5, 5], 1)
    untimed = read_history(frame.drop(columns="time"))
    assert (len(untimed), untimed.time, untimed.dropped) == (5, None, 0)


def test_kinds_are_named_whatever_their_case(write):
    history = read_history(write("user,item,Event Type\nu,a,view\nu,a,buy\nu,b,Buy\n"))
    assert [history.kinds[kind] for kind in history.kind] == ["view", "Buy", "Buy"]


@pytest.mark.parametrize(
    "times",
    [
        [1_700_000_000],
        [1_700_000_000_000],
        [1_700_000_000 * 10**9],
        ["2023-11-14T23:13:20+01:00"],
        ["14.11.2023 22:13:20"],
        [20231114221320],
        pd.to_datetime(["2023-11-14 22:13:20"]).as_unit("ns"),
        pd.to_datetime(["2023-11-14 23:13:20+01:00"]),
    ],
)
def test_times_come_as_unix_seconds(times):
    assert read_history(pd.DataFrame({"user": 1, "item": 1, "time": times})).time.tolist() == [1.7e9]


@pytest.mark.parametrize("clocks", [("0100", "2300"), ("1:00 AM", "11:00 PM"), ("010000", "230000"), (1, 23)])
def test_a_date_and_a_time_of_day_are_put_together(clocks, write):
    history = read_history(
        write("user,item,date,time\nu,b,2024-01-02,{}\nu,a,2024-01-01,{}\n".format(*clocks))
    )
    assert (history.item.tolist(), np.diff(history.time).tolist()) == ([0, 1], [7_200])


def test_a_quotation_mark_in_free_text_loses_no_row(write):
    table = 'user,item,rating,review\n1,a,3,"Loved it\n2,b,4,fine\n3,b,2,my 27"\n4,c,1,no\n'
    assert len(rows(write(table.replace(",", "\t")))) == 4
    with pytest.raises(InputError, match="line 2 has a quote"):
        rows(write(table))
    assert len(rows(write('user,item,rating,review\n1,a,3,"Loved it\nred, big, cheap, good"\n'))) == 1


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ({"time": [1_700_000_000, 1_600_000_000_000]}, "row 2, column 'time': .* is in milliseconds, but"),
        ({"time": ["01/02/2024", "02/01/2024"]}, "say which with the argument date_format="),
        ({"rating": [1, np.inf]}, "row 2, column 'rating': 'inf' is not a finite number$"),
        ({"rating": ["$1", "€1"]}, "row 2, column 'rating': '€1' is in another currency"),
        ({"item": [1, None]}, "row 2, column 'item': the cell is empty$"),
        ({"user": [[1], [2]]}, "is a list or an object"),
        ({"rating": 1, "click": 1}, "name the right one with the argument reward="),
    ],
)
def test_a_fault_names_its_row_its_column_and_the_argument(table, message):
    with pytest.raises(InputError, match=message):
        rows(pd.DataFrame({"user": [1, 2], "item": 1} | table))


def test_a_column_that_may_be_the_reward_is_pointed_out(write):
    assert "'stars' was not used" in read_history(write("user,item,stars\n1,2,3\n")).notes[0]
    with pytest.raises(InputError, match="stars is not an option"):
        read_history(write(CLEAN), stars="x")
