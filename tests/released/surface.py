"""List what programs may rely on, one fact a line: names, parameters, flags and JSON keys.

At a release, record those that its manual shows with
`python tests/released/surface.py . > tests/released/VERSION.txt`.
"""

import dataclasses
import inspect
import json
import re
import sys
import tempfile
from importlib import import_module
from pathlib import Path

from typer.main import get_command
from typer.testing import CliRunner

from streamrep import Agent, Recommender
from streamrep.adapters.journal import Journal
from streamrep.cli import app

#: The import paths that the manual shows. None stands for all of the module's `__all__`.
MODULES = {
    "streamrep": None,
    "streamrep.adapters.coba": ["CobaLearner"],
    "streamrep.adapters.journal": None,
    "streamrep.adapters.logs": None,
    "streamrep.adapters.ray": None,
    "streamrep.adapters.river": ["RiverPolicy"],
    "streamrep.adapters.wcst.figure": ["rewards"],
    "streamrep.adapters.shop": ["SampleShop"],
    "streamrep.detectors": None,
    "streamrep.experiments": None,
    "streamrep.storage.schema": [
        "As",
        "FINITE",
        "Index",
        "Shape",
        "Shared",
        "Size",
        "Within",
        "stored",
    ],
    "streamrep.estimators": None,
    "streamrep.policies": None,
    "streamrep.policies.base": ["Learner", "Policy"],
}
REQUESTS = [
    {"type": "choose", "candidates": [[1, 0], [0, 1]], "task": "ana", "key": 1},
    {"type": "choose", "candidates": [{"indices": [0], "values": [1]}], "size": 1},
    {"type": "choose"},
    {"type": "reward", "id": 0, "reward": 1},
    {"type": "reward", "id": 0, "reward": 1},
    {"type": "learn", "action": [1, 0], "reward": 1, "task": "ana"},
    {"type": "add_items", "items": ["jam", "oil"], "features": [[0, 1], [1, 1]]},
    {"type": "retire_items", "items": ["oil"]},
    {"type": "recommend", "user": "bo", "k": 1, "eligible": ["jam"], "exclude": ["tea"], "skip_seen": True},
    {"type": "feedback", "user": "bo", "item": "tea", "reward": 1},
    {"type": "end_task", "task": "ana"},
    {"type": "stats"},
    {"type": "unknown"},
]


def python_names():
    for path, names in MODULES.items():
        module = import_module(path)
        for name in names or module.__all__:
            yield from _describe(f"{path}.{name}", getattr(module, name))


def _describe(name, value):
    yield name
    if inspect.isroutine(value):
        yield from _parameters(name, inspect.signature(value).parameters.values())
    if not inspect.isclass(value):
        return
    own = [base for base in value.__mro__ if base.__module__.startswith("streamrep")]
    if hasattr(value, "model_fields"):
        fields = value.model_fields
        yield from (f"{name}({field}={_simple(fields[field].default)})" for field in fields)
        yield f"{name} needs {sorted(field for field in fields if fields[field].is_required())}"
    elif any("__init__" in vars(base) for base in own) and not dataclasses.is_dataclass(value):
        yield from _parameters(name, inspect.signature(value).parameters.values())
    if dataclasses.is_dataclass(value):
        yield from (f"{name}.{field.name}" for field in dataclasses.fields(value) if field.name[0] != "_")
    for member in {member for base in own for member in vars(base)}:
        if not member.startswith(("_", "model_")):
            yield from _describe(f"{name}.{member}", getattr(value, member, None))


def _parameters(name, parameters):
    named = [p for p in parameters if p.name != "self" and p.kind not in (p.VAR_KEYWORD, p.VAR_POSITIONAL)]
    yield f"{name} needs {[p.name for p in named if p.default is p.empty]}"
    yield from (f"{name}(**)" for p in parameters if p.kind == p.VAR_KEYWORD)
    for place, parameter in enumerate(named, 1):
        yield f"{name}({parameter.name}={_simple(parameter.default)})"
        if parameter.kind != parameter.KEYWORD_ONLY:
            yield f"{name} takes {parameter.name} in place {place}"


def _simple(default):
    return repr(default) if isinstance(default, int | float | str) else ""


def flags(command=None, name="streamrep"):
    command = command or get_command(app)
    yield name
    for parameter in command.params:
        if parameter.param_type_name == "option":
            yield from (f"{name} {flag}" for flag in (*parameter.opts, *parameter.secondary_opts))
    for word, inner in getattr(command, "commands", {}).items():
        yield from flags(inner, f"{name} {word}")


def json_keys(folder):
    def run(*words, text=None):
        done = CliRunner().invoke(app, list(map(str, words)), input=text, catch_exceptions=False)
        assert done.exit_code == 0, done.output
        return done.stdout

    def lines(text):
        return [json.loads(line) for line in text.splitlines() if line.startswith("{")]

    Recommender({"tea": [1, 0]}, agent=Agent(2, 0)).save(folder / "shop")
    requests = "".join(json.dumps(request) + "\n" for request in REQUESTS)
    replies = lines(run("stream", "--state", folder / "state", "--from", folder / "shop", text=requests))
    for request, reply in zip(REQUESTS, replies, strict=True):
        yield from _keys(f"stream {request['type']} -> {reply['type']}: ", reply)
    with Journal(folder / "state") as journal:
        journal.advance()
    for line in lines((folder / "state" / "decisions.jsonl").read_text()):
        yield from _keys(f"log {line['type']}: ", line)

    rows = [f"u{user},i{item},{(user + item * item) % 5}" for user in range(12) for item in range(6)]
    (folder / "ratings.csv").write_text("\n".join(["user,item,rating", *rows]))
    (folder / "clicks.csv").write_text(
        "\n".join(["user,item,reward,propensity", *(f"{r},0.2" for r in rows)])
    )
    run("wcst", "play", "--seed", 0, "--out", folder / "game.csv", text="1 2 3 4 " * 32)
    for name, words in {
        "replay ratings": ["replay", folder / "ratings.csv"],
        "replay clicks": ["replay", folder / "clicks.csv"],
        "simulate": ["simulate", "switching", "--tasks", 12, "--seeds", 1],
        "wcst score": ["wcst", "score", folder / "game.csv"],
        "reproduce": ["reproduce", "baron-table-2", "--quick", "--out", folder],
    }.items():
        printed = run(*words, "--json")
        yield from _keys(f"{name}: ", json.loads(printed[printed.index("{") :]))


def _keys(path, value):
    if isinstance(value, dict):
        for key, part in value.items():
            yield path + key
            yield from _keys(f"{path}{key}.", part)
    elif isinstance(value, list):
        for part in value:
            yield from _keys(path, part)


def surface(folder):
    return {*python_names(), *flags(), *json_keys(folder)}


def shown_in_manual(facts, checkout):
    """Those whose every name stands in the manual as code."""
    manual = "\n".join(
        page.read_text("utf-8") for page in [checkout / "README.md", *checkout.glob("docs/**/*.md")]
    )
    code = " ".join(re.findall(r"```.*?```|`[^`]+`", manual, re.DOTALL))
    known = {*re.findall(r"[\w-]+", code), *re.findall(r"\w+", code), "needs", "takes", "in", "place", "log"}
    return {
        fact for fact in facts if known >= set(re.findall(r"-*[a-zA-Z_][\w-]*", re.sub(r"=.*\)", "", fact)))
    }


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        print(*sorted(shown_in_manual(surface(Path(scratch)), Path(sys.argv[1]))), sep="\n")
