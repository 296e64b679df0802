"""Which column of a log is the user, the item, the reward and so on, and the ids in such a column."""

import re
from collections.abc import Iterator, Mapping, Sequence

from streamrep.core.errors import InputError
from streamrep.core.inputs import MAX_TASK_LENGTH
from streamrep.core.text import fold
from streamrep.core.text_parsing import MAX_EXACT
from streamrep.tables import names
from streamrep.tables.kinds import meaning_of
from streamrep.tables.names import NAMES, is_among, plain
from streamrep.tables.options import LOG_ROLES, TableOptions
from streamrep.tables.table import Table

#: For each role, the places of its columns in the header.
Roles = dict[str, list[int]]

#: The usual names of a workbook's sheet that holds a log.
LOG_SHEETS = "orders?|history|events|interactions|feedback|ratings|sales|transactions"
_LIKE = {
    "reward": "reward|rating|click|star|score|value|label|like",
    "propensity": "^p$|prob|propens|pscore",
    "time": "^ts$|date|time|createdat",
}
_NEVER_NESTED = ("reward", "propensity", "kind", "position", "description")
#: The rows that show whether a column holds kinds of event.
_PEEKED = 10_000


def known_names(options: TableOptions, *more: str) -> list[str]:
    """Every name that marks a log's header."""
    given = (name for role in LOG_ROLES for name in options.named(role) or ())
    return [*more, *given, *(name for tiers in NAMES.values() for tier in tiers for name in tier)]


def movielens_ratings(first: list[str]) -> list[str] | None:
    """The columns of a file with no header, if its first row is two ids, a rating and perhaps a time."""
    fits = len(first) in (3, 4) and all(re.fullmatch(r"-?\d+([.,]\d+)?", cell) for cell in first[2:])
    return ["user", "item", "rating", "timestamp"][: len(first)] if fits else None


def advice(table: Table, role: str) -> str:
    """The end of a message about a column that could not be told."""
    return f"; name the right one with {table.options.spell(role)}"


def find_role(table: Table, role: str, required: bool = False, tiers: int | None = None) -> list[int]:
    """The places of the columns that the options name for a role, or else of those with its usual names.

    Args:
        tiers: Try only this many of the role's tiers of names.
    """
    if (given := table.options.named(role)) is not None and (given or not required):
        return [place for name in given if (place := find_named(table, role, name)) is not None]
    usual = NAMES.get(role, ())[:tiers]
    beside = names.NAMES_BESIDE.get(role, {})
    usual += tuple((name,) for name in beside if any(is_among(x, beside[name]) for x in table.header))
    for tier in usual:
        if role == "item" and "action" in tier and _holds_kinds(table, "action"):
            tier = tuple(name for name in tier if name != "action")
        if (place := table.find(role, tier, False, advice(table, role))) is not None:
            return [place]
    if role == "kind":
        loose = [name for name in names.LOOSE_KINDS if _holds_kinds(table, name)]
        return [at for at in [table.find(role, loose, False, advice(table, role))] if at is not None]
    inner = {place: set(_inner_names(name)) for place, name in enumerate(table.header)}
    nested = [at for tier in usual for at in inner if inner[at].intersection(map(plain, tier))]
    if nested and role not in _NEVER_NESTED:
        return list(dict.fromkeys(nested))
    if required:
        table.find(role, NAMES[role][0], True, advice(table, role))
    return []


def find_named(table: Table, role: str, name: str, required: bool = True) -> int | None:
    return table.find(role.rpartition(".")[2], [name], required, advice(table, role))


def _inner_names(name: str) -> Iterator[str]:
    """What a nested column may be known by: `properties.products.id` is a `product_id`."""
    path = re.sub(r"(?i)^properties_", "properties.", name).split(".")
    for start in range(len(path) if len(path) > 1 else 0):
        yield plain("".join(path[start:]))
        yield plain("".join([path[start].removesuffix("s"), *path[start + 1 :]]))
        if not is_among(path[start], names.CONTAINERS):
            return


def _holds_kinds(table: Table, name: str) -> bool:
    """Whether the table has such a column, most of whose cells are kinds of event. A bandit's are actions."""
    places = [place for place, other in enumerate(table.header) if plain(other) == plain(name)]
    if not places or (name == "action" and find_role(table, "propensity")):
        return False
    cells, worthy = table.peek(places[:1], _PEEKED)[0], set(map(fold, table.options.kinds))
    usual = {cell for cell in set(cells) if fold(cell) in worthy or meaning_of(cell)}
    return 2 * sum(cell in usual for cell in cells) > len(cells)


def find_item(table: Table) -> list[int]:
    """The item's columns. Its title will do for one, and `action` will not if another column may be an id."""
    places = find_role(table, "item") or find_role(table, "title") or find_role(table, "item", required=True)
    if table.options.named("item") or plain(table.header[places[0]]) != "action":
        return places
    known = tuple(known_names(table.options))
    rivals = [at for at, x in enumerate(table.header) if plain(x).endswith("id") and not is_among(x, known)]
    if rivals and not (find_role(table, "reward") or find_role(table, "propensity")):
        raise table.ambiguous("item", places + rivals, advice(table, "item"))
    return places


def find_details(table: Table, found: Mapping[str, Sequence[int]]) -> Roles:
    """The columns that say who a visitor was, which lines make an order, and which were undone."""
    taken = {place for role, places in found.items() if role != "reward" for place in places}
    arrays = {None, *map(table.array_of, found["item"])}

    def free(places: Sequence[int]) -> list[int]:
        return [place for place in places if place not in taken and table.array_of(place) in arrays]

    details = {
        role: free(find_role(table, role))
        for role in ("visitor", "title", "order", "quantity", "returned", "amount")
    }
    if details["order"] and details["quantity"]:
        details["description"] = free(find_role(table, "description"))
    if (statuses := find_role(table, "status")) or table.options.named("status") is not None:
        return details | {f"status{number}": [place] for number, place in enumerate(statuses)}
    # A library's loans are returned too.
    sales = any(details[role] for role in ("order", "quantity", "amount"))
    usual = names.ORDER_STATUS + names.LINE_STATUS * sales
    statuses = free([place for place, name in enumerate(table.header) if is_among(name, usual)])
    return details | {f"status{number}": [place] for number, place in enumerate(statuses)}


def find_reward(table: Table, kinds: Sequence[int], required: bool = False) -> list[int]:
    """The reward's column. An event's value is one if some events are ratings."""
    places = find_role(table, "reward", required)
    if places or not kinds or table.options.named("reward") is not None:
        return places
    rated = any(meaning_of(kind) == "rating" for kind in set(table.peek(kinds[:1], _PEEKED)[0]))
    return find_role(table, "value")[:1] if rated else []


def settle_roles(table: Table, found: Mapping[str, Sequence[int]], details: Roles) -> Roles:
    """The roles that have a column, and the `date` that may go with `time`. Notes likely omissions."""
    owners: dict[int, str] = {}
    for role, place in ((role, place) for role, places in found.items() for place in places):
        if owners.setdefault(place, role) != role:
            both = f"the {unnumbered(owners[place])} and the {unnumbered(role)}"
            raise InputError(f"{table.name}: the column {table.header[place]!r} cannot be both {both}")
    roles = {role: list(places) for role, places in {**found, **details}.items() if places}
    used = {place for places in roles.values() for place in places}
    free = {place: name for place, name in enumerate(table.header) if place not in used}
    if "time" in roles:
        days = ["date", "day", plain(table.header[roles["time"][0]]).replace("time", "date")]
        days += [plain(name) for tier in NAMES["time"] for name in tier if name.endswith("_date")]
        for place in [place for day in days for place in free if plain(free[place]) == day][:1]:
            roles["date"] = [place]
    for role in _LIKE:
        if role not in found or role in roles or table.options.named(role) is not None:
            continue
        # A table of orders or of events has many columns with such names.
        pattern = "reward|rating" if role == "reward" and {"order", "kind"} & set(roles) else _LIKE[role]
        for name in [name for name in free.values() if re.search(pattern, plain(name)) and "." not in name][
            :1
        ]:
            way = table.options.spell(role)
            table.notes.append(f"The column {name!r} was not used. If it is the {role}, name it with {way}.")
    return roles


def unnumbered(role: str) -> str:
    """A role that several columns have, each for itself, is numbered: `status0`, `status1`."""
    return role.rstrip("0123456789")


def read_ids(table: Table, role: str, required: bool = True, limit: int = MAX_TASK_LENGTH) -> str:
    """SQL for a role's ids: integers if the table holds them as whole numbers, and otherwise text."""
    cell, kind = f'"{role}"', table.type(role)
    if required:
        table.require(role)
    if kind in ("list", "object"):
        table.reject(f"{cell} IS NOT NULL", role, "is a list or an object, and no id")
    if kind == "float":
        problem = "is too long for a float to hold; store the ids as text"
        table.reject(f"abs({cell}) > {MAX_EXACT}", role, problem)
        return table.text(role) if table.any(f"{cell} != floor({cell})") else f"{cell}::BIGINT"
    if kind == "integer":
        return cell
    text = table.text(role)
    faults = {
        f"strlen({text}) >= {limit} AND length({text}) >= {limit}": (
            f"is too long; the limit is {limit - 1:,} characters"
        ),
        f"starts_with({text}, '[') AND json_valid({text})": "is a list or an object, and no id",
        f"contains({text}, 'E+') AND regexp_full_match({text}, '\\d([.,]\\d+)?E\\+\\d+')": (
            "is an id that a spreadsheet has rounded; export the table again, with that column as text"
        ),
    }
    if table.any(" OR ".join(f"({fault})" for fault in faults)):
        for fault, problem in faults.items():
            table.reject(fault, role, problem)
    return text
