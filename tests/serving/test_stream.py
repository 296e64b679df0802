import io
import json
import os
import subprocess
import sys
from unittest.mock import ANY

import pytest
from slow import slow

from streamrep import Agent, InputError, Recommender
from streamrep.serving import json_stream
from streamrep.serving.bootstrap import Sources, open_folder

CHOOSE = {"type": "choose", "task": "ana", "candidates": [[1, 0], [0, 1]]}


def encode(*requests):
    return b"".join(
        line if isinstance(line, bytes) else json.dumps(line).encode() + b"\n" for line in requests
    )


@pytest.fixture
def talk(tmp_path):
    """Run the stream on a folder until these requests end, and return its replies."""

    def run(*requests, folder="state", source=None, max_line=json_stream.MAX_LINE, **settings):
        settings = settings if source else {"dim": 2, "seed": 0} | settings
        replies = io.BytesIO()
        with open_folder(
            tmp_path / folder, Sources(source=source), settings | {"checkpoint_bytes": 10**6}, False
        ) as journal:
            json_stream.serve(journal, io.BytesIO(encode(*requests)), replies, max_line)
        assert replies.getvalue().isascii()
        return [json.loads(line) for line in replies.getvalue().splitlines()]

    return run


def test_each_request_gets_the_agents_answer(talk):
    sparse_rows = [{"indices": [1, 1], "values": [2, 1]}, {"indices": [], "values": []}]
    decision, rewarded, repeated, slate, point, *_, stats = talk(
        CHOOSE | {"key": "k\x1b"},
        {"type": "reward", "id": 0.0, "reward": True},
        {"type": "reward", "id": 0, "reward": 1},
        {"type": "choose", "candidates": sparse_rows, "size": 5},
        {"type": "choose", "task": 9007199254740993},
        {"type": "learn", "action": [1, 0], "reward": 0.5},
        {"type": "learn", "action": sparse_rows[0], "reward": 0.5},
        {"type": "end_task", "task": "ana"},
        {"type": "stats"},
    )
    expected = Agent(2, 0).choose(CHOOSE["candidates"], "ana")
    assert decision == {
        "type": "decision",
        "id": 0,
        "task": "ana",
        "index": expected.index,
        "propensity": expected.propensity,
        "key": "k\x1b",
        "events": [],
    }
    assert rewarded == {"type": "ok", "id": 0, "events": []}
    assert [event["kind"] for event in repeated["events"]] == ["ignored_reward"]
    assert sorted(place["index"] for place in slate["decisions"]) == [0, 1]
    assert (point["task"], sum(x * x for x in point["action"])) == (9007199254740993, pytest.approx(1))
    assert (stats["decisions"], stats["rewards"], stats["tasks"]) == (4, 3, 2)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (b"hello\n", "invalid JSON"),
        (b'{"type": "choose", "task": "\xff"}\n', "invalid JSON"),
        (b'{"type": "choose", "task": "\\ud800"}\n', "invalid JSON"),
        (b'{"type": "reward", "id": ' + b"9" * 10_000 + b', "reward": 1}\n', "out of range"),
        (b"[" * 100_000 + b"\n", "limit is 200 levels"),
        ([1], "must be a JSON object"),
        (CHOOSE | dict.fromkeys(map(str, range(200))), "more than 100 fields"),
        (b'{"type": "choose", "candidates": [' + b"1," * 10**6 + b"1]}\n", "limit is 1,000,000"),
        ({"task": "ana"}, "type must be one of choose, reward"),
        ({"type": ["choose"]}, "type must be one of"),
        (CHOOSE | {"user": "bo"}, "user: Extra"),
        (CHOOSE | {"task": 1.5}, "task: Input should be a string or an integer"),
        (CHOOSE | {"key": "k" * 2000}, "key has 2,000 characters"),
        (CHOOSE | {"size": 0}, "size must be a positive"),
        (CHOOSE | {"candidates": []}, "candidates is empty"),
        (CHOOSE | {"candidates": [[1]]}, "shape (K, 2)"),
        (CHOOSE | {"candidates": [[1, 0], [0, "1"]]}, "candidates[1][1]"),
        (CHOOSE | {"candidates": [[1, float("nan")]]}, "finite"),
        (CHOOSE | {"candidates": [{"indices": [2], "values": [1]}]}, "outside 0 to 1"),
        (CHOOSE | {"candidates": [{"indices": [0], "values": []}]}, "1 indices and 0 values"),
        ({"type": "choose", "size": 2}, "a slate needs candidates"),
        ({"type": "reward", "id": 1, "reward": 1}, "never issued"),
        ({"type": "reward", "id": 0}, "reward: Field required"),
        ({"type": "reward", "id": 0, "reward": "1"}, "reward must be a number"),
        ({"type": "reward", "id": 0, "reward": 10**400}, "reward"),
        ({"type": "recommend", "user": "ana"}, "not a recommender"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_bad_line_gets_an_error_and_changes_nothing(talk, logged, tmp_path, line, message):
    first, error, *rest = talk(CHOOSE, line, CHOOSE, {"type": "stats"})
    assert (error["type"], error["line"]) == ("error", 2)
    assert message in error["message"]
    assert [first, *rest] == talk(CHOOSE, CHOOSE, {"type": "stats"}, folder="clean")
    assert len(logged(tmp_path / "state")) == len(logged(tmp_path / "clean"))


def test_lines_as_editors_save_them_read_as_the_clean_ones(talk):
    line = json.dumps(CHOOSE).encode()
    assert talk(b"\xef\xbb\xbf" + line + b"\r\n\r\n  \n " + line) == talk(CHOOSE, CHOOSE, folder="clean")


@pytest.mark.parametrize("chunk", [1, 7, 1000])
def test_a_line_past_the_limit_gets_one_error_however_it_arrives(talk, monkeypatch, chunk):
    monkeypatch.setattr(json_stream, "_CHUNK", chunk)
    replies = talk(CHOOSE, b"x" * 350 + b"\n", CHOOSE, b"x" * 101, max_line=100)
    assert [reply.get("id", reply.get("line")) for reply in replies] == [0, 2, 1, 4]
    assert "limit is 100 bytes" in replies[1]["message"]


def test_a_saved_recommender_is_served_by_ids_with_new_settings(talk, tmp_path, logged):
    shop = Recommender(["tea", "jam"], seed=0)
    shop.feedback("ana", "tea", 1)
    shop.save(tmp_path / "shop")
    options = {"source": tmp_path / "shop", "task_timeout": 3600.0, "default_reward": 0.0}
    *_, slate = talk(
        {"type": "add_items", "items": [5, "oil"]},
        {"type": "retire_items", "items": ["jam"]},
        {"type": "recommend", "user": "ana", "k": 3, "exclude": ["oil"], "skip_seen": True},
        **options,
    )
    assert slate["decisions"] == [{"id": 0, "item": 5, "propensity": 1, "score": ANY}]
    click = {"type": "feedback", "user": "ana", "item": 5, "reward": 1}
    _, stats = talk(click, {"type": "stats"}, **options)
    assert (stats["rewards"], stats["pending"], stats["evicted_tasks"]) == (2, 0, 0)
    assert logged(tmp_path / "state")[0]["default_reward"] == 0


def test_a_new_folder_takes_over_from_an_old_one(talk, tmp_path):
    talk(CHOOSE, CHOOSE, CHOOSE)
    assert talk({"type": "stats"}, max_pending=2)[0]["pending"] == 2
    with pytest.raises(InputError, match="dim: the saved state has 2"):
        talk(folder="next", source=tmp_path / "state", dim=3)
    (stats,) = talk({"type": "stats"}, folder="next", source=tmp_path / "state", max_pending=1)
    assert (stats["decisions"], stats["pending"]) == (3, 1)


def test_a_crash_before_the_replies_leaves_few_enough_requests_to_retry(tmp_path, monkeypatch):
    monkeypatch.setattr(json_stream, "_MAX_UNANSWERED", 4)
    gone = io.BytesIO()
    gone.close()
    with open_folder(
        tmp_path / "state", Sources(), {"dim": 2} | {"checkpoint_bytes": 10**6}, False
    ) as journal:
        with pytest.raises(ValueError, match="closed file"):
            json_stream.serve(journal, io.BytesIO(encode(*[CHOOSE | {"size": 2}] * 9)), gone)
        assert journal.agent.stats.decisions == 4


def test_replay_reads_the_log(talk, tmp_path):
    from streamrep.adapters.logs import replay

    rewards = [{"type": "reward", "id": number, "reward": number % 2} for number in (*range(39, -1, -1), 3)]
    talk(*[CHOOSE | {"size": 2}] * 10, *[CHOOSE] * 20, *rewards, min_exploration=0.5)
    assert replay(tmp_path / "state", policies=["random"]).rows == 40


def test_a_new_folder_needs_a_dimension(tmp_path):
    with pytest.raises(InputError, match="--dim or --from"):
        open_folder(tmp_path / "state", Sources(), {} | {"checkpoint_bytes": 1}, False)


@slow
def test_the_command_answers_at_once_and_refuses_a_second_process(launch, tmp_path):
    command = ("-m", "streamrep", "stream", "--state", tmp_path / "state")
    first = launch(*command, "--dim", 2)
    first.stdin.write(encode(CHOOSE))
    first.stdin.flush()
    assert json.loads(first.stdout.readline())["id"] == 0
    second = launch(*command)
    output, errors = second.communicate(encode(CHOOSE))
    assert (second.returncode, output) == (1, b"")
    assert (
        errors.decode() == f"Error: {tmp_path / 'state'} is in use: another process or Journal has it open\n"
    )
    output, _ = first.communicate(encode(b"?\n", CHOOSE))
    assert [json.loads(line)["type"] for line in output.splitlines()] == ["error", "decision"]
    assert first.returncode == 0


@slow
@pytest.mark.skipif(sys.platform != "linux", reason="needs a shell and /dev/full")
@pytest.mark.parametrize(
    ("redirection", "replies", "error"),
    [
        ("2>&-", 1, None),
        ("2>/dev/full", 1, None),
        ("<&-", 0, "standard input is closed"),
        (">&-", 0, "standard output is closed"),
        (">/dev/full", 0, "No space left"),
    ],
)
def test_a_closed_standard_stream_leaves_the_replies_clean(tmp_path, redirection, replies, error):
    command = ["sh", "-c", f'exec "$0" -m streamrep stream --state "$1" --dim 2 {redirection}']
    done = subprocess.run(
        [*command, sys.executable, tmp_path], input=encode({"type": "stats"}), capture_output=True
    )
    assert [json.loads(line)["type"] for line in done.stdout.splitlines()] == ["stats"] * replies
    said = [line for line in done.stderr.decode().splitlines() if not line.startswith("Ready")]
    assert [error in line for line in said] == ([True] if error else [])
    assert done.returncode == bool(error)


@slow
def test_a_reader_that_goes_away_gets_a_line_that_says_what_to_do(launch, tmp_path):
    process = launch("-m", "streamrep", "stream", "--state", tmp_path, "--dim", 2)
    process.stdout.close()
    os.write(process.stdin.fileno(), encode({"type": "stats"}))
    _, error = process.stderr.read().decode().splitlines()
    assert "again with their keys" in error
    assert process.wait() == 1
