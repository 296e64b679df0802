"""Tell which kind of log a source is, and open it with that kind's reader."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from streamrep.adapters.logs.log import LIVE_ONLY, Log, LogOptions
from streamrep.adapters.logs.readers.decision_log import read_decisions
from streamrep.adapters.logs.readers.table_logs import open_table_log
from streamrep.adapters.logs.readers.vowpal_features import read_vowpal
from streamrep.adapters.logs.readers.vowpal_parsers import is_single_line
from streamrep.core.errors import InputError
from streamrep.tables.files import check_encoding, check_file, kind_of, open_text, parquet_parts
from streamrep.tables.workbooks import split_sheet

_SIGNS = {
    "decisions": r'^[ \t]*\{(?=[^\n]*"dim")[^\n]*"type"\s*:\s*"header"',
    "dsjson": r'(?i)^[ \t]*\{[^\n]*"(_label_cost|_multi|_label_ca|_label|_slots|_outcomes)"\s*:',
    "cb_adf": r"\A((ccb |slates )?shared\b[^\n,;|]*|[^\s:|]*:[^\s:|]+:[^\s:|]+[^\n|]*)?\|",
}
_TABLE_ONLY = (
    *("items", "users", "baseline", "item", "reward", "propensity", "time", "date_format", "spare_items"),
    *("context", "candidates", "position", "kind", "worth", "liked", "split", "since", "columns"),
    *("repeats", "scored"),
)
_UNUSED = {"table": ("default_reward",), "decisions": (*_TABLE_ONLY, "user")}


@contextmanager
def open_log(source: Any, options: LogOptions) -> Iterator[Log]:
    format = "table"
    check_encoding(options.encoding)
    if isinstance(source, str | os.PathLike) and not (
        parquet_parts(Path(source)) or split_sheet(Path(source))
    ):
        source = log_file(source)
        check_file(source)
        format = options.format or _format_of(source, options)
    for name in _UNUSED.get(format, (*_TABLE_ONLY, "default_reward")):
        if _given(options, name):
            flag = name.replace("_", "-").replace("columns", "column")
            raise InputError(f"--{flag} does not apply to a log in the {format} format")
    described = any(_given(options, name) for name in ("items", "users", "context", "columns"))
    if (options.keep_ids and options.items is None) or (
        (options.categorical or options.text) and not described
    ):
        raise InputError("--categorical, --text and --keep-ids describe attributes, so they need --items")
    if format == "table":
        with open_table_log(source, options) as log:
            for name in ("split", "since"):
                if log.kind != "likes" and _given(options, name):
                    raise InputError(
                        f"--{name} is for likes; add --liked to rank items on this {log.kind} log"
                    )
            for name in ("repeats", "scored"):
                if log.timeline is None and _given(options, name):
                    raise InputError(f"--{name} is for {LIVE_ONLY}")
            yield log
    elif format == "decisions":
        yield read_decisions(source, options)
    else:
        log = read_vowpal(source, format, options)
        log.name, log.files = str(source), [f"{source}: a Vowpal Wabbit log."]
        yield log


def _given(options: LogOptions, name: str) -> bool:
    value = getattr(options, name)
    return bool(value) if isinstance(value, tuple | dict | int) else value is not None


def log_file(source: str | os.PathLike[str]) -> Path:
    """A state folder stands for the decision log within it."""
    return Path(source, "decisions.jsonl") if Path(source).is_dir() else Path(source)


def _format_of(path: Path, options: LogOptions) -> str:
    if kind_of(path) in (".csv", ".tsv", ".xml"):
        return "table"
    with open_text(path, options.encoding, errors="replace") as file:
        start = file.read(65_536).lstrip()
    found = (name for name, sign in _SIGNS.items() if re.search(sign, start, re.MULTILINE))
    format = next(found, {".ldf": "cb_adf", ".vw": "cb_adf", ".dsjson": "dsjson"}.get(kind_of(path), "table"))
    return "cb" if format == "cb_adf" and is_single_line(start) else format
