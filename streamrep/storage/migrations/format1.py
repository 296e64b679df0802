"""Format 1, which was a graph of named objects, migrated to the sections of format 2.

The graph is decoded to neutral nodes, so nothing here depends on a class of today's code.
"""

import json
from collections import defaultdict, deque
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from streamrep.storage.plain_data import LENGTHS, Plain
from streamrep.storage.schema import require


def _layout(*groups: tuple[Any, ...]) -> np.dtype[Any]:
    return np.dtype([(name, *form) for names, *form in groups for name in names.split()], align=True)


# The heads of the default policy's flat buffers, in format 1's order and under today's names.
_SHARED = _layout(
    ("position size restarts regime first components top_rank catch_all young", "i8"),
    ("rewards due batch_size run_start", "i8"),
    ("noise horizon begun threshold residual actions", "f8"),
    ("moments", "f8", 2),
    ("range", "f8", 11),
    ("noise_sums", "f8", 3),
    ("drifts", "f8", 6),
    ("histogram", "f8", 33),
    ("rank", "i8", 9),
    ("mass share log_odds log_belief", "f8", 9),
)
_TASK = _layout(
    ("capacity width count used raw contributed suspect dropped", "i4"),
    ("assigned_at restarts regime rounds", "i8"),
    ("base", "f8"),
    ("dispersion", "f8", 2),
    ("tests", "f8", (2, 6)),
    ("weight evidence credited", "f4", 9),
)


@dataclass(slots=True, eq=False)
class _Node:
    name: str
    fields: dict[str, Any]


class _Graph:
    """Every value that is not a JSON scalar is `[tag, ...]`, and is numbered in the order first met."""

    def __init__(self, arrays: memoryview) -> None:
        self._arrays, self._met = arrays, list[Any]()

    def decode(self, node: Any) -> Any:
        if not isinstance(node, list):
            return node
        if node[0] == "ref":
            return self._met[node[1]]
        number = len(self._met)
        self._met.append(None)
        self._met[number] = self._build(*node)
        return self._met[number]

    def _build(self, tag: str, body: Any, *rest: Any) -> Any:
        if tag == "object":
            return _Node(body, {key: self.decode(node) for key, node in rest[0].items()})
        if tag == "array":
            require(np.dtype(body).kind in "biuf" and rest[1] >= 0, "an array is not of numbers")
            return np.ndarray(rest[0], np.dtype(body), self._arrays, rest[1])
        if tag == "generator":
            return _Node(tag, body)
        items = [self.decode(item) for item in body]
        if tag in ("dict", "OrderedDict"):
            return dict(zip(items[::2], items[1::2], strict=True))
        return deque(items, rest[0]) if tag == "deque" else {"list": list, "tuple": tuple}[tag](items)


def sections(body: memoryview) -> Iterator[tuple[str, Plain]]:
    """What a file of format 1 holds, given its bytes between the version and the checksum."""
    require(len(body) >= LENGTHS.size, "it has no content")
    end = LENGTHS.size + LENGTHS.unpack_from(body)[0]
    root = _Graph(body[end:]).decode(json.loads(bytes(body[LENGTHS.size : end])))
    if isinstance(root, list):
        yield "evidence", _plain(root, {})
    elif root.name == "adaptive.model":
        yield "model", _plain(root, {})
    elif root.name == "journal.checkpoint":
        yield from _agent(root.fields["ledger"], root.fields["recommender"], root)
    elif root.name == "recommender":
        yield from _agent(root.fields["ledger"], root, None)
    else:
        yield from _agent(root, None, None)


def _agent(ledger: _Node, shop: _Node | None, journal: _Node | None) -> Iterator[tuple[str, Plain]]:
    books, learner = ledger.fields, ledger.fields["learner"]
    tasks, pending = books.pop("tasks"), books.pop("pending")
    seen = shop.fields.pop("seen") if shop else {}
    places = _take_queues(learner.fields) if learner.name == "adaptive.learner" else {}
    shared: dict[int, str] = {}
    if "model" in learner.fields:
        learner.fields["model"].fields["rng"] = _Node("reference", {"$shared": "rng"})
    parts = {"policy": books["policy"], "learner": learner, "agent": ledger, "recommender": shop}
    for name, node in (parts | {"journal": journal}).items():
        if node is not None:
            yield name, _plain(node, shared)
            shared[id(node)] = name
    shared |= {id(part): name for name in ("axes", "pool") if (part := learner.fields.get(name)) is not None}

    # The tasks of each name, with their pending decisions. Open ones come first, in their order.
    users: dict[Any, dict[_Node, list[Plain]]] = {name: {task: []} for name, task in tasks.items()}
    for number, (task, action, time) in pending.items():
        decision = {"id": number, "action": _plain(action, {}), "time": time}
        users.setdefault(task.fields["name"], {}).setdefault(task, []).append(decision)
    for name, owned in users.items():
        records = []
        for task, decisions in owned.items():
            fields = {key: _plain(value, shared) for key, value in task.fields.items() if key != "name"}
            if name in seen and not fields["closed"]:
                fields["shown"] = _plain(seen[name], {})
            records.append(fields | {"pending": decisions, "places": places.pop(task.fields["state"], {})})
        yield "user", {"name": name, "tasks": records}
    for state, queues in places.items():
        yield "kept", {"state": _plain(state, shared), "places": queues}


def _take_queues(learner: dict[str, Any]) -> dict[_Node, dict[str, list[int]]]:
    """Where each task stands in the default policy's queues, which format 2 keeps with the task."""
    places: dict[_Node, dict[str, list[int]]] = defaultdict(dict)
    population = learner["population"].fields
    population["outliers"] = population.pop("strays")
    del population["surge"], population["newcomer"]
    for name, owner in (("waiting", learner), ("recent", population), ("outliers", population)):
        for place, state in enumerate(owner.pop(name)):
            places[state].setdefault(name, []).append(place)
    return places


def _plain(value: Any, shared: dict[int, str]) -> Plain:
    if id(value) in shared:
        return {"$shared": shared[id(value)]}
    if isinstance(value, _Node):
        return _object(value, shared)
    if isinstance(value, np.ndarray):
        return value.copy()
    if isinstance(value, list | tuple):
        return [_plain(item, shared) for item in value]
    if isinstance(value, deque):
        return {"items": _plain(list(value), shared), "limit": value.maxlen}
    if isinstance(value, dict):
        return {"keys": list(value), "values": _plain(list(value.values()), shared)}
    return value


def _object(node: _Node, shared: dict[int, str]) -> Plain:
    if node.name in ("generator", "reference"):
        return node.fields
    fields = {key: _plain(value, shared) for key, value in node.fields.items()}
    family, _, name = node.name.partition(".")
    if family == "settings" and name != "AgentSettings":
        fields["$kind"] = name.lower()
    elif "rng" in fields and "space" in fields:
        fields["$kind"] = f"{name if family == 'policies' else family}.learner"
    elif node.name == "recommender":
        fields["$kind"] = "recommender.features"
    elif node.name == "detectors.river":
        fields["$kind"] = "river.watch"
    elif node.name == "adaptive.model":
        fields["buffer"] = _model_buffer(fields["buffer"])
    elif node.name == "adaptive.component":
        fields["batch"] = fields.pop("lessons")
    elif node.name == "estimators.covariance":
        del fields["touches"]
    elif node.name == "adaptive.task" and fields["memory"] is not None:
        fields["memory"] = _task_memory(fields["memory"])
    elif node.name == "journal.checkpoint":
        for _, issued in fields["receipts"]["values"]:
            for decision in issued:  # a sparse action is a tuple, and a receipt's entries say what they are
                if isinstance(decision[4], list):
                    decision[4] = {"$tuple": decision[4]}
    return fields


def _model_buffer(buffer: Any) -> Plain:
    features = buffer[_SHARED.itemsize // 8 :].reshape(3, -1)
    return {"shared": np.ndarray((), _SHARED, buffer), "features": features}


def _task_memory(memory: Any) -> Plain:
    head: Any = np.ndarray((), _TASK, memory)
    capacity, width, count = (int(head[name]) for name in ("capacity", "width", "count"))
    require(min(capacity, width, count) >= 0, "a task has a negative size")
    start = _TASK.itemsize + 8 * capacity
    return {
        "head": head[[name for name in head.dtype.names if name not in ("suspect", "dropped")]],
        "columns": np.ndarray(width, np.int32, memory, start),
        "rows": np.ndarray((capacity, width), np.float32, memory, start + 4 * width)[:count],
        "rewards": np.ndarray(capacity, np.float64, memory, _TASK.itemsize)[:count],
    }
