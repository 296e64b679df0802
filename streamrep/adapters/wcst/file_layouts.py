"""The files that card-sorting programs write, brought to rows with one set of roles."""

import re
from itertools import islice
from pathlib import Path

from streamrep.adapters.wcst.cards import RULES
from streamrep.core.errors import InputError
from streamrep.tables import Row, read_rows
from streamrep.tables.files import kind_of, open_text

#: PEBL's columns that say whether the chosen key shares each dimension with the card.
MATCHES = ("corr_col", "corr_shape", "corr_num")

#: The names that each role's column may have. Of several in one file, the first here is taken.
COLUMNS = {
    "subject": "subject subjID subnum subject_id subject_nr subj sub participant participant_id pid "
    "player student student_id name",
    "trial": "trial trial_number trial_num trial_no",
    "color": "color colour card_color card_colour",
    "shape": "shape card_shape",
    "number": "number card_number",
    "choice": "choice resp response answer chosen_card key_resp.keys key",
    "rule": "rule sorting_rule current_rule",
    "correct": "correct corr outcome feedback accuracy acc is_correct key_resp.corr",
    "time": "reaction_time_ms rt_ms response_time_ms rt reaction_time response_time latency key_resp.rt",
    "form": "form",
    "id": "id",
    **{name: name for name in MATCHES},
}

# A line of PsyToolkit's data starts with the card's picture, such as star3red, and has no header.
_PICTURE = re.compile(r"(circle|triangle|cross|star)[1-4](red|green|blue|yellow)", re.IGNORECASE)
_PSYTOOLKIT_FIELDS = 14
_PSYTOOLKIT_PLACES = {"rule": 5, "shape": 6, "number": 7, "color": 8, "time": 9, "correct": 10, "choice": 11}
_PSYTOOLKIT_STATUS = {"1": "correct", "2": "wrong", "3": "wrong"}  # 3 is too slow
# Its key cards are one red circle, two green triangles, three blue crosses and four yellow stars.
_PSYTOOLKIT_KEYS = {
    name: str(key)
    for names in (("red", "green", "blue", "yellow"), ("circle", "triangle", "cross", "star"))
    for key, name in enumerate(names, 1)
}
_TEXT = (".csv", ".tsv", ".txt", ".dat", ".data", "")
_MAX_LINES = 100_000
_FIELD = re.compile(r'[^\s,;"]+')


def rows_of(path: Path, subject: str | None, encoding: str) -> list[Row]:
    """A file's trials. `subject` names the column that tells players apart, if it has an unusual name."""
    lines = _lines(path, encoding)
    if lines and _PICTURE.fullmatch(lines[0][1][0]):
        return [_psytoolkit_row(f"{path}, line {number}", fields) for number, fields in lines]
    names = {role: names.split() for role, names in COLUMNS.items()}
    if subject is not None:
        names = {role: [name for name in known if name != subject] for role, known in names.items()}
        names["subject"] = [subject]
    columns = {name: [name] for known in names.values() for name in known}
    rows = read_rows(path, columns, optional=set(columns) - {subject}, encoding=encoding)
    if not rows:
        raise InputError(f"{path} has a header but no trials")
    found = {
        role: next((name for name in known if name in rows[0].values), "") for role, known in names.items()
    }
    if not found["shape"] and found["color"]:
        found["shape"], found["form"] = found["form"], ""
    if not found["subject"] and 2 * len({row[found["id"]] for row in rows}) <= len(rows):
        found["subject"] = found["id"]  # an id that repeats is a player's, and not a row's
    header = {role: name for role, name in found.items() if name}
    knows_enough = "correct" in header and not header.keys() & RULES
    for role in ("choice", *(() if knows_enough else RULES)):
        if role not in header:
            raise InputError(f"{path} has no {role} column ({', '.join(names[role])})")
    return [Row({role: row[name] for role, name in header.items()}, row.where, header) for row in rows]


def deck_rows(path: Path, encoding: str) -> list[Row]:
    """The cards in order: a table with a row for each, or hBayesDM's answer sheet with a column for each."""
    sheet = {fields[0].casefold(): fields[1:] for _, fields in _lines(path, encoding)}
    if not {"color", "form", "number"} <= sheet.keys():
        return read_rows(path, {rule: COLUMNS[rule].split() for rule in RULES}, encoding=encoding)
    lines = [sheet[name] for name in ("color", "form", "number")]
    if len(set(map(len, lines))) > 1:
        raise InputError(f"{path}: the lines Color, Form and Number differ in length")
    return [
        Row(dict(zip(RULES, card, strict=True)), f"{path}, card {place}", {})
        for place, card in enumerate(zip(*lines, strict=True), 1)
    ]


def _lines(path: Path, encoding: str) -> list[tuple[int, list[str]]]:
    """The number and the words of each line that is not blank; none for a format such as Parquet."""
    if kind_of(path) not in _TEXT:
        return []
    with open_text(path, encoding) as file:
        lines = list(islice(file, _MAX_LINES + 1))
    if len(lines) > _MAX_LINES:
        raise InputError(f"{path} has over {_MAX_LINES:,} lines; split the class over several files")
    return [(number, fields) for number, line in enumerate(lines, 1) if (fields := _FIELD.findall(line))]


def _psytoolkit_row(where: str, fields: list[str]) -> Row:
    if len(fields) != _PSYTOOLKIT_FIELDS:
        raise InputError(
            f"{where} has {len(fields)} fields, not the {_PSYTOOLKIT_FIELDS} of PsyToolkit's task"
        )
    cells: dict[str, str | None] = {role: fields[place - 1] for role, place in _PSYTOOLKIT_PLACES.items()}
    for role, meanings in (
        ("color", _PSYTOOLKIT_KEYS),
        ("shape", _PSYTOOLKIT_KEYS),
        ("correct", _PSYTOOLKIT_STATUS),
    ):
        cells[role] = meanings.get(str(cells[role]).casefold(), cells[role])
    if cells["choice"] == "0":
        cells["choice"] = None
    header = {role: str(place) for role, place in _PSYTOOLKIT_PLACES.items()}
    return Row(cells | {"form": "fixed"}, where, header)
