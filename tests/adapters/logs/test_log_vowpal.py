"""Both Vowpal Wabbit formats: what is written is read back, and samples read as in its own parser."""

import json
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from streamrep import InputError
from streamrep.adapters.logs.log import LogOptions
from streamrep.adapters.logs.readers.line_logs import Source
from streamrep.adapters.logs.readers.vowpal_parsers import read_cb_adf, read_dsjson

QUICK = settings(max_examples=40, derandomize=True, deadline=None, database=None)
WORD = st.text("abcé", min_size=1, max_size=3)
NUMBER = st.floats(-1e6, 1e6)
SPACES = st.dictionaries(WORD, st.dictionaries(WORD, NUMBER | WORD | st.just(True), max_size=2), max_size=2)


@st.composite
def events(draw):
    candidates = draw(st.lists(SPACES, min_size=1, max_size=3))
    ranking = draw(st.permutations(range(1, len(candidates) + 1)))
    return draw(SPACES), candidates, ranking, draw(NUMBER), draw(st.floats(1e-6, 1))


def as_json(shared, candidates, ranking, cost, chance):
    label = {"_label_cost": cost, "_label_probability": chance, "_labelIndex": ranking[0] - 1}
    return json.dumps(label | {"a": ranking, "c": shared | {"_multi": candidates}}) + "\n"


def as_text(shared, candidates, ranking, cost, chance):
    def line(spaces):
        parts = [
            [space, *(key if value is True else f"{key}:{value}" for key, value in features.items())]
            for space, features in spaces.items()
        ]
        return "|" + " |".join(map(" ".join, parts))

    lines = [line(candidate) for candidate in candidates]
    lines[ranking[0] - 1] = f"9:{cost}:{chance} {lines[ranking[0] - 1]}"
    return "\n".join([f"shared {line(shared)}", *lines]) + "\n\n"


def flat(spaces):
    return [
        (f"{space}^{key}={value}", 1.0) if isinstance(value, str) else (f"{space}^{key}", float(value))
        for space, features in spaces.items()
        for key, value in features.items()
    ]


def named(features):
    return [(feature.name, feature.value) for feature in features]


FORMATS = pytest.mark.parametrize(("writer", "reader"), [(as_json, read_dsjson), (as_text, read_cb_adf)])


@pytest.fixture(scope="module")
def parse(tmp_path_factory):
    path = tmp_path_factory.mktemp("vowpal") / "log"

    def parse(reader, text):
        path.write_text(text, "utf-8")
        return list(reader(Source(path, LogOptions())))

    return parse


@FORMATS
@QUICK
@given(st.lists(events(), min_size=1, max_size=2))
def test_what_is_written_is_read_back(parse, writer, reader, written):
    found = parse(reader, "".join(writer(*event) for event in written))
    assert [(named(e.shared), list(map(named, e.candidates)), *e[3:6]) for e in found] == [
        (flat(shared), list(map(flat, candidates)), ranking[0] - 1, -cost, chance)
        for shared, candidates, ranking, cost, chance in written
    ]


EVENT = {"_label_cost": -1, "a": [2, 1], "p": [0.7, 0.3], "c": {"_multi": [{"x": 1}, {"y": 2}]}}


def dsjson(write, *changes):
    lines = [change if isinstance(change, str) else json.dumps(EVENT | change) for change in changes]
    return write("\n".join(lines) + "\n", "log.json")


def test_the_label_index_decides_and_p_follows_a(write, read):
    path = dsjson(write, {}, {"_labelIndex": 0, "_label_Action": 2}, {"_label_Action": 1, "pdrop": 0.75})
    found = read(path)
    assert found.seen == [(None, 1, 1, 0.7), (None, 0, 1, 0.3), (None, 0, 1, 0.3)]
    assert found.weights == [1, 1, 4]


def test_lines_that_teach_nothing_are_counted(write, read):
    changes = [
        "[checkpoint]",
        '{"RewardValue":1}',
        {"_skipLearn": True},
        {"a": []},
        {"_label_probability": 0},
    ]
    log = read(dsjson(write, *changes, {})).log
    assert log.rows == 1
    assert list(log.skipped.values()) == [1] * 5


def test_json_values_become_features(parse):
    context = {
        "n": 2,
        "s": "t",
        "yes": True,
        "no": False,
        "_tag": 1,
        "o": {"k": 3},
        "l": [{"m": 4}],
        "v": [5, 6],
    }
    (event,) = parse(read_dsjson, json.dumps(EVENT | {"c": EVENT["c"] | context}))
    assert dict(named(event.shared)) == {"n": 2, "s=t": 1, "yes": 1, "o^k": 3, "l^m": 4, "v^0": 5, "v^1": 6}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"pdrop": 1}, "pdrop is 1"),
        ({"_label_probability": 1.5}, "_label_probability is 1.5"),
        ({"_label_probability": -0.5}, "_label_probability is -0.5"),
        ({"_labelIndex": 2}, "_labelIndex is 2"),
        ({"_labelIndex": "1"}, "_labelIndex is '1', which is text"),
        ({"_outcomes": []}, "_outcomes marks"),
        ({"c": {"_slots": []}}, "_slots marks"),
        ({"_label_ca": {}}, "_label_ca marks"),
        ('{"_label_cost": -1, "a', "not valid JSON"),
    ],
)
def test_a_bad_json_event_is_named(change, message, write, read):
    with pytest.raises(InputError, match=re.escape(f"log.json, line 2: {message}")):
        read(dsjson(write, {}, change))


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("0:1:0 | b", "the probability is 0.0"),
        ("0:1 | b", "'0:1' is not a label"),
        ("0:x:1 | b", "the cost is 'x'"),
        ("0:1:1| b", "'0:1:1' touches the bar"),
        ("| b:nan", "the feature 'b' is nan"),
        ("shared | b", "a shared line must start"),
    ],
)
def test_a_bad_text_event_is_named_or_counted(line, message, write, read):
    path = write(f"| a\n{line}\n| c\n\n| a\n0:2:0.5 tag| b\n", "log.txt")
    with pytest.raises(InputError, match=re.escape(f"log.txt, line 2: {message}")):
        read(path)
    found = read(path, skip_bad_rows=True)
    assert (found.seen, found.log.skipped) == ([(None, 1, -2, 0.5)], {"bad rows": 1})


@pytest.mark.parametrize(
    "text",
    [
        "shared |Who user=ida:1\n0:0:0.5 | a\n| b\n\nshared |Who user=bo:1.0\n0:0:0.5 | a\n| b\n",
        "\n".join(
            json.dumps(EVENT | {"c": EVENT["c"] | {f"user={x}": one}})
            for x, one in [("ida", 1), ("bo", True)]
        ),
    ],
)
def test_a_user_may_be_written_into_the_key(text, write, read):
    assert [row[0] for row in read(write(text, "log.txt")).seen] == ["ida", "bo"]


#: Plain JSON, with the label in each of the places where Vowpal Wabbit looks for one.
PLAIN = [
    '{"_label_ACTION":2,"_label_Cost":-3,"_label_Probability":0.25,"_labelindex":1,"c":7,"_multi":[%s,{%s}]}',
    '{"c":7,"_multi":[%s,{"_label":{"Action":1,"Cost":-3,"Probability":0.25},%s}]}',
    '{"c":7,"_multi":[%s,{"_label":"0:-3:0.25",%s}]}',
]
OWN = '{"_text":"green  tea\\ttea"}', '"tag":"x","tag":"y","n":2,"n":3,"v":[4,null,5]'


@pytest.mark.parametrize("form", PLAIN)
def test_plain_json_words_and_repeated_keys_are_read_as_by_vowpal_wabbit(form, parse):
    (event,) = parse(read_dsjson, form % OWN)
    assert (named(event.shared), *event[3:6]) == ([("c", 7)], 1, 3, 0.25)
    assert list(map(named, event.candidates)) == [
        [("green", 1), ("tea", 1), ("tea", 1)],
        [("tag=x", 1), ("tag=y", 1), ("n", 2), ("n", 3), ("v^0", 4), ("v^1", 5)],
    ]
    workspace = pytest.importorskip("vowpalwabbit").Workspace("--cb_explore_adf --json --quiet --noconstant")
    _, *theirs = examples = workspace.parse(form % OWN)
    assert [[label.cost for label in one.get_label().costs] for one in theirs] == [[], [-3]]
    values = [sorted(value for _, value in one.iter_features()) for one in theirs]
    assert values == [sorted(feature.value for feature in one) for one in event.candidates]
    workspace.finish_example(examples)


def test_numbered_actions_are_candidates_and_the_features_are_shared(write, read):
    found = read(write("3:-1:0.25 | a\n1:0:0.5 | b\n3 2:2:0.5 | a\n1:0:0.5 | b\n| a\n", "log.vw"))
    assert (found.log.format, found.log.items, +found.log.skipped) == ("cb", 3, {"events with no label": 1})
    assert found.seen[:3] == [(None, 2, 1, 0.25), (None, 0, 0, 0.5), (None, 0, -2, 0.5)]
    assert [len(found.candidates(row)) for row in range(3)] == [3, 3, 2]
    assert "a × action=3" in found.log.features
    line = '{"_label_Action":2,"_label_Cost":-1,"_label_Probability":0.5,"a":1}'
    assert read(write(line, "log.json")).seen == [(None, 1, 1, 0.5)]


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ("ccb shared | a\nccb action | b\n", "conditional contextual bandits"),
        ("slates shared 0.8 | a\n", "slates"),
        ("ca 1.5:0.2:0.01 | a\nca 2.5:0.2:0.01 | a\n", "continuous actions"),
        ("1 | a\n-1 | b\n", "regression or classification"),
        ("1:0.5 2:1 | a\n", "cost-sensitive"),
        ('{"_label": 1, "a": 2}', "regression or classification"),
    ],
)
def test_other_problems_are_refused_by_name(text, problem, write, read):
    with pytest.raises(InputError, match=problem):
        read(write(text, "log.vw"))


def test_shared_features_are_crossed_unless_they_name_the_user(write, read):
    path = write("shared |U who:007 |T:2 hour:3\n0:0:1 |A a:5\n|A kind:b\n", "log.txt")
    found = read(path, user=("who",))
    assert found.seen[0][0] == "007"
    assert found.log.features == ["A^a", "T^hour × A^a", "A^kind=b", "T^hour × A^kind=b"]
    assert found.candidates(0).tolist() == [[5, 30, 0, 0], [0, 0, 1, 6]]
    with pytest.raises(InputError, match="no shared feature is called 'name'"):
        read(path, user=("name",))


@pytest.mark.parametrize("name", ["dsjson_cb.json", "cb_simple_pdrop.json", "cb_test.ldf"])
def test_the_samples_agree_with_vowpal_wabbit(name, public):
    vowpalwabbit = pytest.importorskip("vowpalwabbit")
    path, is_json = public / "vowpal-wabbit" / name, name.endswith(".json")
    workspace = vowpalwabbit.Workspace(
        "--cb_explore_adf --quiet --noconstant" + " --dsjson --chain_hash" * is_json
    )
    theirs = []
    for text in filter(str.strip, path.read_text().split("\n" if is_json else "\n\n")):
        examples = workspace.parse(text)
        costs = [example.get_label().costs for example in examples]
        shared = int(bool(costs[0]) and costs[0][0].probability == -1)
        values = [sorted(value for _, value in example.iter_features()) for example in examples]
        for index, label in enumerate(costs[shared:]):
            if label and label[0].probability > 0:
                numbers = index, -label[0].cost, pytest.approx(label[0].probability)
                theirs.append((*numbers, values[0] if shared else [], values[shared:]))
        workspace.finish_example(examples)

    def values_of(features):
        return sorted(feature.value for feature in features)

    ours = (read_dsjson if is_json else read_cb_adf)(Source(path, LogOptions()))
    assert theirs
    assert [(*e[3:6], values_of(e.shared), list(map(values_of, e.candidates))) for e in ours] == theirs


def test_features_that_look_alike_stay_apart_and_are_pointed_out(write, read):
    log = read(write("0:-1:0.5 |A id=Ab\n|A id=aB\n", "log.vw")).log
    assert log.items == 2
    assert "id=Ab" in log.notes[0]
