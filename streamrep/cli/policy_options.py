"""The options by which `simulate` and `reproduce` change a policy's settings."""

import json
import shlex
from collections.abc import Mapping
from typing import Annotated, Any

from typer import Option

from streamrep.core.errors import InputError

SetOption = Annotated[
    list[str] | None,
    Option(
        "--set",
        metavar="KEY=VALUE",
        help="A setting of every policy that has it, as in alpha=0.3, or of one, as in linucb.alpha=0.3. "
        "Repeat it for more.",
    ),
]
SweepOption = Annotated[
    list[str] | None,
    Option(metavar="KEY=A,B,...", help="Run once for each value of one setting, as in alpha=0.1,0.3,1."),
]


def parse_settings(pairs: list[str] | None) -> dict[str, Any]:
    return {key: _value(text) for key, text in map(_split, pairs or ())}


def parse_sweep(pairs: list[str] | None) -> dict[str, list[Any]]:
    sweep: dict[str, list[Any]] = {}
    for key, text in map(_split, pairs or ()):
        sweep.setdefault(key, []).extend(map(_value, text.split(",")))
    return sweep


def assignments(settings: Mapping[str, Any]) -> list[str]:
    """What `parse_settings` would read as these settings."""
    return [f"{key}={json.dumps(value)}" for key, value in settings.items()]


def command_line(command: str, argument: str, **options: Any) -> str:
    """The shell command with these options. A list repeats its option, and None leaves it out."""
    words = ["streamrep", command, argument]
    for name, given in options.items():
        flag = name.replace("_", "-")
        for value in given if isinstance(given, list) else [given]:
            if isinstance(value, bool):
                words.append(f"--{flag}" if value else f"--no-{flag}")
            elif value is not None:
                words += [f"--{flag}", str(value)]
    return shlex.join(words)


def _split(pair: str) -> tuple[str, str]:
    key, _, text = pair.partition("=")
    if not (key.strip() and text.strip()):
        raise InputError(f"{pair!r} is not KEY=VALUE, as in alpha=0.3")
    return key.strip(), text


def _value(text: str) -> Any:
    """JSON, or Python's spelling of its constants; anything else is a word, which the setting may convert."""
    text = text.strip()
    try:
        return json.loads({"none": "null", "true": "true", "false": "false"}.get(text.lower(), text))
    except ValueError:
        return text
