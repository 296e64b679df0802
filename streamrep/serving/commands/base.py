"""A request is a typed record that checks and applies itself: a command that changes state, or a query."""

import json
import zlib
from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, Self

from streamrep.agent import Agent
from streamrep.core.errors import InputError
from streamrep.core.ids import Id, as_id
from streamrep.core.records import Decision, Event, action_of
from streamrep.core.types import Action, TaskId
from streamrep.ledger.base_agent import BaseAgent, ledger_of
from streamrep.ledger.ledger import Ledger
from streamrep.recommender import Recommender
from streamrep.recommender.default_state import CatalogueState
from streamrep.recommender.recommender import state_of
from streamrep.recommender.state import NEEDS_CATALOGUE
from streamrep.serving.commands import replies
from streamrep.serving.commands.fields import Strict, plain
from streamrep.serving.commands.sizes import check_size, size_of
from streamrep.serving.service_state import ServiceState
from streamrep.storage.decision_log import Record

#: Every request's class, by its `type`. Defining a class enters it.
REQUESTS: dict[str, type["Request"]] = {}

#: Fields of requests that have another name in the log, which has its own use for theirs.
LOGGED_AS = {"time": "event_time"}
_LOG_FIELDS = {"request", "key_hash", "sent", "read_until", "more", "joined", "crc"}
_NOTHING_MORE = dict.fromkeys(("__pydantic_extra__", "__pydantic_private__"))
_canonical = json.JSONEncoder(sort_keys=True, default=lambda array: zlib.crc32(array.tobytes())).encode


@dataclass(slots=True, eq=False)
class Target:
    """What a request is applied to: a model, and the folder that it is served from."""

    model: Agent | Recommender
    path: Path
    keep_log: bool
    service: ServiceState
    #: Puts the calls so far into the log's file.
    sync: Callable[[], None]
    #: The erased users whose lines may still be in the log.
    erased: list[TaskId] = field(default_factory=list)
    base: BaseAgent = field(init=False)
    ledger: Ledger = field(init=False)
    #: The state of a recommender that has the default policy.
    shop: CatalogueState | None = field(init=False)

    def __post_init__(self) -> None:
        model = self.model
        self.base, state = (model.agent, state_of(model)) if isinstance(model, Recommender) else (model, None)
        self.ledger, self.shop = ledger_of(self.base), state if isinstance(state, CatalogueState) else None
        self.ledger.on_event = self.service.figures.events.note

    def need_shop(self, call: str) -> CatalogueState:
        if (shop := self.shop) is None:
            raise InputError(NEEDS_CATALOGUE.format(f"{call} needs"))
        return shop

    @property
    def embeds(self) -> bool:
        return self.shop is not None and self.shop.embed is not None

    @property
    def agent(self) -> Agent:
        """The agent on rows of features, which a recommender with the default model lacks."""
        if not isinstance(agent := self.base, Agent):
            raise InputError("this recommender's actions are its items; use recommend and feedback")
        return agent

    @property
    def recommender(self) -> Recommender:
        if not isinstance(self.model, Recommender):
            raise InputError(f"{self.path} holds an agent without items, not a recommender")
        return self.model


class Issued(NamedTuple):
    """A decision, as it is kept for a caller who asks again. A field that is added needs a default."""

    id: int
    position: int | None
    propensity: float
    task: TaskId
    action: Action | None
    item: Id | None = None
    score: float | None = None
    arm: str | None = None

    @classmethod
    def of(cls, made: Decision) -> Self:
        return cls(made.id, made.index, made.propensity, made.task, action_of(made))

    def decision(self, dim: int) -> Decision:
        assert self.action is not None
        return Decision(self.id, self.position, self.propensity, self.task, self.action, dim)


class Outcome(NamedTuple):
    """What a command did. `lines` go into the log, and by default are the request itself.

    A command that has its `result` at hand may give that, and then needs `issued` only if it has a key.
    """

    events: tuple[Event, ...] = ()
    issued: Sequence[Issued] = ()
    lines: list[Record] | None = None
    result: Any = None


class Deferred(NamedTuple):
    """A query's result that takes long to work out, and needs no lock. It is done apart from the turn."""

    work: Callable[[], Any]


class Request(Strict):
    """The fields are those of the JSON request, in the order of the Python call's arguments."""

    #: The form of the JSON reply.
    reply_form: ClassVar[Any] = replies.Ok
    #: Whether JSON clients may send it.
    public: ClassVar[bool] = True
    #: Whether every shard must get it, though it names a user or changes nothing.
    everywhere: ClassVar[bool] = False
    #: Whether its result is `Deferred`.
    slow: ClassVar[bool] = False
    #: The fields other than `type` and `key`; and the value of each field that may be left out.
    parameters: ClassVar[tuple[str, ...]] = ()
    defaults: ClassVar[Record] = {}

    type: str
    key: Id | None = None

    @classmethod
    def __pydantic_init_subclass__(cls, **options: Any) -> None:
        cls.parameters = tuple(name for name in cls.model_fields if name not in ("type", "key"))
        cls.defaults = {
            name: each.default for name, each in cls.model_fields.items() if not each.is_required()
        }
        if clash := _LOG_FIELDS.intersection(cls.parameters):
            raise TypeError(f"{cls.__name__}: the log has its own use for the field {clash.pop()}")
        if not cls.model_fields["type"].is_required():
            REQUESTS.setdefault(cls.model_fields["type"].default, cls)

    @classmethod
    def of(cls, *values: Any, **named: Any) -> Self:
        """A request from a Python call's arguments, which may be arrays. They are checked when it is run."""
        given = dict(zip(cls.parameters, values, strict=False), **named)
        if len(given) < len(values) + len(named) or given.keys() - cls.parameters - {"key"}:
            raise TypeError(f"{cls.__name__} takes {', '.join(cls.parameters)} and key, each once")
        fields = cls.defaults | given
        if missing := [name for name in cls.parameters if name not in fields]:
            raise TypeError(f"{cls.__name__} needs {', '.join(missing)}")
        return cls._holding(fields, set(given))

    @classmethod
    def _holding(cls, fields: Record, given: set[str]) -> Self:
        """A request with those values, unchecked. `model_construct` and `model_copy` cost far more."""
        request = cls.__new__(cls)
        request.__setstate__({"__dict__": fields, "__pydantic_fields_set__": given, **_NOTHING_MORE})
        return request

    def __reduce__(self) -> tuple[Any, ...]:
        """Every request passes between processes, and pydantic's own pickle has each default too."""
        values = vars(self)
        return _with_defaults, (type(self), {name: values[name] for name in self.model_fields_set})

    def check(self, target: Target) -> Record:
        """Raise `InputError`, or give the exact form of those fields for which plain data will not do."""
        return {}

    def checked(self, target: Target) -> Self:
        """A copy that is ready to apply, and to log."""
        exact, given = self.check(target), self.model_fields_set
        for name in filter(given.__contains__, self.parameters):
            if name not in exact:
                exact[name] = plain(getattr(self, name), name)
        if self.key is not None:
            exact["key"] = as_id(self.key, "key")
        return self._holding(vars(self) | exact, given.union(exact))

    def in_parts(self, embeds: bool) -> Sequence["Request"]:
        """Short requests that do the same in turn, for a service that others are waiting on.

        The first to be refused ends them, and otherwise the last gives the reply. It reads no state.

        Args:
            embeds: Whether items' texts are embedded, which takes far longer than the rest.
        """
        for name in self.model_fields_set:
            if isinstance(value := getattr(self, name), list | dict | Strict):
                check_size(name, size_of(value))
        return [self]

    def part(self, number: int, last: bool, **fields: Any) -> Self:
        """A copy with those fields. Each part has a key of its own, and the last has the request's."""
        return self.model_copy(
            update=fields if last or self.key is None else fields | {"key": f"{self.key!r} {number}"}
        )

    def given(self) -> Record:
        """The parameters that were given, whatever their values."""
        values, given = vars(self), self.model_fields_set
        return {name: values[name] for name in filter(given.__contains__, self.parameters)}

    def arguments(self) -> Record:
        """The parameters that differ from their defaults."""
        defaults = self.defaults
        return {
            name: value
            for name, value in self.given().items()
            if name not in defaults or type(value) is not type(defaults[name]) or value != defaults[name]
        }

    def reply(self, result: Any) -> Record:
        """The JSON reply, from what the Python call returns. Its `events` are still the agent's objects."""
        return {"type": "ok", "events": result}

    def combine(self, results: list[Any]) -> Any:
        """One result from those of several shards."""
        return sum(results, ()) if type(results[0]) is tuple else results[0]


def _with_defaults(kind: type[Request], given: Record) -> Request:
    return kind._holding(kind.defaults | given, set(given))


class Query(Request):
    """A request that changes nothing. It is not logged, and its key is only echoed."""

    @abstractmethod
    def ask(self, target: Target) -> Any:
        """What the Python call returns."""


class Script(Request):
    """A request that is made of others. They are logged in its place, and share one write to the disk."""

    @abstractmethod
    def perform(self, run: Callable[[Request], Any], target: Target) -> Any:
        """What the Python call returns. `run` applies one request."""


class Command(Request):
    """A request that changes state. It is logged, and a repeat of its key is not applied."""

    @abstractmethod
    def apply(self, target: Target) -> Outcome:
        """Make the call. An `InputError` must leave everything as it was."""

    def result(self, outcome: Outcome, target: Target) -> Any:
        """What the Python call returns. For a repeated key, the outcome has only `issued`."""
        return outcome.events

    def line(self) -> Record:
        """The request as a line of the log."""
        return {"type": self.type} | {
            LOGGED_AS.get(name, name): value for name, value in self.given().items()
        }

    def redo(self, target: Target, call: list[Record]) -> Sequence[Issued]:
        """Apply it again in a recovery. `call` is its lines in the log, from which it was rebuilt."""
        return self.apply(target).issued

    def checksum(self) -> int:
        """Tells a retry from another request with the same key."""
        return zlib.crc32(_canonical([self.type, self.arguments()]).encode())
