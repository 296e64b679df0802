"""Damaged files give a result or a clear error. STREAMREP_FUZZ=N tries N times as many."""

import contextlib
import json
import math
import os
import random
import tracemalloc

import pytest
from slow import slow

from streamrep import InputError
from streamrep.tables import read_attributes, read_history

TIMES = int(os.environ.get("STREAMREP_FUZZ", "1"))
LABEL = {"_label_cost": -1, "_label_probability": 0.5, "_labelIndex": 1, "a": [2, 1], "p": [0.5, 0.5]}
FEATURES = {"U": {"user": "ida", "v": [1, 2]}, "_multi": [{"_text": "a b"}, {"n": [{"x": 2}]}]}
ROW = {"user": 1, "item": "a", "click": 1, "propensity": 0.5, "offer": ["a", "b"], "v": [0.5, 1]}
LINES = {
    "log.dsjson": json.dumps(LABEL | {"c": FEATURES, "pdrop": 0.5}) + "\n",
    "log.json": '{"_multi":[{"_label":"0:1:0.5","a":1},{"_label":{"Cost":1,"Probability":1},"b":2}]}\n',
    "adf.vw": "shared |U user=ida |T:2 hour:3\n0:-1:0.5 tag|A a:5\n|A kind:b\n\n" * 2,
    "cb.vw": "2:-1:0.5 | a b:2\n1 3:0:0.25 | a\n",
    "decisions.jsonl": '{"type":"header","format":1,"dim":2}\n'
    '{"type":"decision","id":0,"task":"u","time":1,"candidates":[[1,0],[0,1]],"index":1,"propensity":0.5}\n'
    '{"type":"reward","id":0,"reward":1}\n{"type":"end_task","task":"u"}\n',
    "shop.jsonl": '{"type":"header","format":1,"dim":2,"items":"attributes","rewards":{"buy":9}}\n'
    '{"type":"add_items","items":["a",2],"features":[{"k":"x"},{"k":"y","v":[1]}],"expires":9}\n'
    '{"type":"update_item","item":2,"attributes":{"n":1}}\n{"type":"set_user","user":1,"attributes":{}}\n'
    '{"type":"recommend","time":1,"user":1,"where":{"k":["x","y"]},"limit_per":{"k":1},"skip_seen":true,'
    '"context":{"h":1},"exclude":[3],"shown":[[0,"a",0.5,1],[1,2,1,0]]}\n'
    '{"type":"reward","id":0,"reward":"buy","amount":2}\n{"type":"feedback","item":2,"reward":1}\n',
}
TABLES = {
    "log.csv": "user,item,click,propensity,offer,v,date,time,position\n"
    '1,a,1,0.5,a|b,"[1, 2]",2024-01-13,2300,1\n'
    '2,"b",0,50%,b|c,"[3, 4]",2024-01-14,0100,2\n',
    "log.tsv": "Title\nuser:token\titem\tclick\tpropensity\toffer:token_seq\tv\ttime\n"
    "1\ta\t1\t0,5\ta b\t$3\t13.1.24\n",
    "log.jsonl": f"{json.dumps(ROW)}\n{json.dumps(ROW | {'item': 'b', 'time': 1.7e9})}\n",
    "array.json": json.dumps([ROW, ROW | {"item": "b"}], indent=1),
}
PATCHES = [
    *"\"',;|:\t\n\r\0 {}[]-.\\9é\ufeff\uffff\x1f",
    *(
        "",
        "::",
        "null",
        "true",
        "nan",
        "1e999",
        "-1",
        "9" * 400,
        "\\ud800",
        "[]",
        "{}",
        '"x"',
        "shared",
        "_multi",
    ),
]


def damaged(text, count):
    rng = random.Random(text)
    for _ in range(count * TIMES):
        changed = text
        for _ in range(rng.choice([1, 1, 2, 4])):
            at, other = rng.randrange(len(changed)), rng.randrange(len(text))
            patch = rng.choice(PATCHES) if rng.random() < 0.8 else text[other : other + rng.randrange(20)]
            changed = changed[:at] + patch + changed[at + rng.choice([0, 1, 1, 2, 3, 8]) :] or "x"
        yield changed


def check(read, path, **options):
    """Whether the file gave rows, which must then be fit to score."""
    try:
        found = read(path, **options)
    except InputError as error:
        message = str(error)
    else:
        assert all(math.isfinite(reward) and 0 < chance <= 1 for _, _, reward, chance in found.seen)
        return True
    assert path.name in message or "--" in message
    assert not any(
        fault in message for fault in ("Binder Error", "Parser Error", "INTERNAL", "Conversion Error")
    )
    return False


@slow
@pytest.mark.parametrize("name", LINES)
def test_damaged_lines(name, write, read):
    assert check(read, write(LINES[name], name))
    outcomes = {check(read, write(text, name)) for text in damaged(LINES[name], 200)}
    assert outcomes == {True, False}


@slow
@pytest.mark.parametrize("name", TABLES)
def test_damaged_tables(name, write, read):
    options = {"context": ("v",), "candidates": "offer"}
    assert read(write(TABLES[name], name), skip_bad_rows=True, **options).seen
    for number, text in enumerate(damaged(TABLES[name], 10)):
        check(read, path := write(text, name), skip_bad_rows=number % 2, **options)
        with contextlib.suppress(InputError):
            (read_history if number % 2 else read_attributes)(path)


HOSTILE = {
    "deep.dsjson": '{"_label_cost":1,"a":[1],"c":' + '{"x":' * 50_000,
    "deep.jsonl": '{"item":' + "[" * 50_000 + "]" * 50_000 + "}",
    "digits.vw": "0:0:0 | a:" + "1" * 100_000 + "x\n",
    "blank.txt": "x" + "\n" * 100_000,
    "actions.vw": "999999999:1:0.5 | a\n1:1:0.5 | a\n",
    "products.vw": "shared | " + " ".join(map(str, range(3_000))) + "\n0:1:0.5 " + "| a\n" * 3_000,
    "wide.csv": "user,item," + "c," * 100_000,
    "quote.csv": 'user,item\n1,"' + "a\n" * 100_000,
}


@pytest.mark.parametrize("name", HOSTILE)
def test_a_file_past_a_limit_is_refused_in_little_memory(name, write, read):
    path = write(HOSTILE[name], name)
    tracemalloc.start()
    try:
        assert not check(read, path)
        assert tracemalloc.get_traced_memory()[1] < 20e6
    finally:
        tracemalloc.stop()
