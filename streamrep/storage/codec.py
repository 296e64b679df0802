"""From an annotation to the codec of its values, classes included.

A class is rebuilt by setting its fields. Which class that is comes from the annotation, or from the names
given to `stored`, so no text in a file is ever imported or run.
"""

import collections.abc
import dataclasses
import types
import typing
from collections import OrderedDict, deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, cached_property
from itertools import repeat
from typing import Annotated, Any, Literal, TypeVar, get_args, get_origin

import numpy as np

from streamrep.core.errors import StateError
from streamrep.storage import value_codecs
from streamrep.storage.plain_data import Plain
from streamrep.storage.schema import (
    CLASSES,
    KINDS,
    As,
    Check,
    Invalid,
    Scope,
    Shape,
    Shared,
    require,
)
from streamrep.storage.value_codecs import SCALARS, Codec, expect

KIND = "$kind"

#: What code may raise when it meets data of the wrong form.
_MISFITS = (ArithmeticError, AttributeError, LookupError, RecursionError, SyntaxError, TypeError, ValueError)


@contextmanager
def refusing(subject: str) -> Iterator[None]:
    """Turn a value's failure to fit into a `StateError` that begins with `subject`."""
    try:
        yield
    except _MISFITS as error:
        raise StateError(f"{subject} ({_located(error)})") from error


def _located(error: Exception, *path: str) -> Invalid:
    if not isinstance(error, Invalid):
        error = Invalid(f"{error} is missing" if isinstance(error, KeyError) else str(error))
    error.path[:0] = path
    return error


def codec_of(annotation: Any, dtype: np.dtype[Any] | None = None) -> Codec:
    """The codec of an annotation. `dtype` is that of a structured array.

    >>> codec = codec_of(dict[int, tuple[str, float]])
    >>> codec.encode({7: ("tea", 0.5)}, {})
    {'keys': [7], 'values': [['tea', 0.5]]}
    """
    origin, arguments = get_origin(annotation) or annotation, get_args(annotation)
    if origin is Annotated:
        return _marked(arguments[0], arguments[1:])
    if origin is typing.Union or origin is types.UnionType:
        return _union([codec_of(member, dtype) for member in arguments])
    if origin is Literal:
        return value_codecs.Checked(
            value_codecs.Scalar({*map(type, arguments)}), [value_codecs.OneOf(arguments)]
        )
    if isinstance(origin, TypeVar):
        return codec_of(origin.__bound__ or Any)
    if hasattr(origin, "__value__"):  # made by a `type` statement
        return codec_of(origin.__value__[arguments] if arguments else origin.__value__, dtype)
    if origin is None or origin in SCALARS:
        return value_codecs.Scalar([origin or type(None)])
    if origin is np.ndarray:
        return value_codecs.Array(_entries(arguments) if dtype is None else dtype)
    if origin is np.random.Generator:
        return value_codecs.Reference(value_codecs.Generator(), "rng")
    if origin is bytes:
        return value_codecs.Bytes()
    if origin is tuple and arguments and arguments[-1] is not ...:
        return value_codecs.Tuple([codec_of(part) for part in arguments])
    if origin in (list, tuple, set, frozenset):
        return value_codecs.Items(origin, codec_of(arguments[0] if arguments else Any))
    if origin is deque:
        return value_codecs.Queue(codec_of(arguments[0] if arguments else Any))
    if origin in (dict, OrderedDict):
        return value_codecs.Mapping(origin, *map(codec_of, arguments or (Any, Any)))
    if (
        origin in (Any, object)
        or not isinstance(origin, type)
        or origin.__module__ == collections.abc.__name__
    ):
        return _ANYTHING
    try:
        issubclass(type, origin)
    except TypeError:  # a protocol that cannot be tested at run time
        return _ANYTHING
    return _Instance(origin)


def _entries(arguments: tuple[Any, ...]) -> np.dtype[Any] | None:
    """The dtype that an `NDArray[...]` names, unless it leaves the size of an entry open."""
    scalar = get_args(arguments[1])[0] if arguments else None
    return np.dtype(scalar) if scalar in np.sctypeDict.values() and np.dtype(scalar).kind in "biufc" else None


def _marked(annotation: Any, marks: tuple[Any, ...]) -> Codec:
    codec = codec_of(annotation, next((mark.dtype for mark in marks if isinstance(mark, Shape)), None))
    for mark in marks:
        if isinstance(mark, As):
            optional = type(None) in codec.direct
            codec = value_codecs.Converted(mark.form, codec_of(mark.form))
            codec = value_codecs.Union([value_codecs.Scalar([type(None)]), codec]) if optional else codec
        elif isinstance(mark, Shared):
            codec = value_codecs.Reference(codec, mark.name)
    checks = [mark for mark in marks if isinstance(mark, Check)]
    return value_codecs.Checked(codec, checks) if checks else codec


def _union(members: list[Codec]) -> Codec:
    scalars = {cls for member in members if isinstance(member, value_codecs.Scalar) for cls in member.direct}
    others = [member for member in members if not isinstance(member, value_codecs.Scalar)]
    forms = [form for member in others for form in member.plain if form not in SCALARS]
    if len(others) > 1 and all(isinstance(member, _Instance) for member in others):
        others = [_Instance(*(member.live[0] for member in others))]
    elif len(set(forms)) < len(forms):
        return _ANYTHING
    # A value that fits no member gets the first one's complaint.
    return (
        value_codecs.Union([*others, value_codecs.Scalar(scalars)])
        if others
        else value_codecs.Scalar(scalars)
    )


class Fields(Codec):
    """One class, as an object of its fields. `annotations` replace those of the class."""

    def __init__(self, cls: Any, **annotations: Any) -> None:
        self.live, self._cls = (cls,), cls
        #: What makes each field that a file may lack, and each that no file has.
        self._defaults: dict[str, Callable[[], Any]] = {}
        self._unsaved: set[str] = set()
        self._by_fields = dataclasses.is_dataclass(cls)
        if self._by_fields:
            hints = self._read_dataclass()
        elif hasattr(cls, "model_fields"):
            hints = {name: field.annotation for name, field in cls.model_fields.items()}
        elif issubclass(cls, tuple) and hasattr(cls, "_fields"):
            hints = dict.fromkeys(cls._fields, Any) | _hints(cls)
        else:
            raise Invalid(f"a {cls.__name__} is not plain data, a dataclass or a settings class")
        codecs = {name: codec_of(hint) for name, hint in (hints | annotations).items()}
        self._saved = [
            (name, codec, codec.direct) for name, codec in codecs.items() if name not in self._unsaved
        ]
        self._keys = {KIND, *(name for name, _, _ in self._saved)}
        cached = (name for base in cls.__mro__ for name, member in vars(base).items() if _is_cached(member))
        self._attributes = {*self._keys, *self._unsaved, *cached, "__orig_class__"}
        self._before, self._after = getattr(cls, "before_saving", None), getattr(cls, "after_loading", None)

    def _read_dataclass(self) -> dict[str, Any]:
        fields, hints = dataclasses.fields(self._cls), _hints(self._cls)
        for field in fields:
            if field.default_factory is not dataclasses.MISSING:
                self._defaults[field.name] = field.default_factory
            elif field.default is not dataclasses.MISSING:
                self._defaults[field.name] = lambda value=field.default: value  # type: ignore[misc]
        self._unsaved.update(field.name for field in fields if "transient" in field.metadata)
        return {field.name: hints[field.name] for field in fields if field.name not in self._unsaved}

    def encode(self, value: Any, scope: Scope) -> Plain:
        if self._before is not None:
            self._before(value)
        if not self._attributes.issuperset(getattr(value, "__dict__", ())):
            lost = ", ".join(sorted(vars(value).keys() - self._attributes))
            raise Invalid(f"{lost} would be lost: make each a field of the dataclass {self._cls.__name__}")
        node = {}
        try:
            for name, codec, direct in self._saved:
                part = getattr(value, name)
                node[name] = part if type(part) in direct else codec.encode(part, scope)
        except _MISFITS as error:
            raise _located(error, name) from error.__cause__
        return node

    def decode(self, node: Plain, scope: Scope) -> Any:
        if not self._keys.issuperset(expect(node, dict)):
            unknown = ", ".join(sorted(node.keys() - self._keys))
            raise Invalid(f"it has the field {unknown}, which may come from a newer release")
        parts = {}
        try:
            for name, codec, direct in self._saved:
                if name in node:
                    part = node[name]
                    parts[name] = part if type(part) in direct else codec.decode(part, scope)
                elif self._by_fields:
                    require(name in self._defaults, "it is missing")
                    parts[name] = self._defaults[name]()
        except _MISFITS as error:
            raise _located(error, name) from error.__cause__
        if self._by_fields:
            value = object.__new__(self._cls)
            for name in self._unsaved:
                parts[name] = self._defaults[name]()
            for name, part in parts.items():
                object.__setattr__(value, name, part)
        else:
            value = self._cls(**parts)
        if self._after is not None:
            self._after(value, scope)
        return value

    def decode_each(self, nodes: Plain, scope: Scope) -> list[Any]:
        """A field at a time, if all have every field: a start may have many pending decisions to read."""
        names = {tuple(name for name, _, _ in self._saved)}
        alike = set(map(type, expect(nodes, list))) == {dict} and set(map(tuple, nodes)) == names
        if not (alike and self._by_fields) or self._unsaved:
            return super().decode_each(nodes, scope)
        values, scopes = [object.__new__(self._cls) for _ in nodes], [scope.copy() for _ in nodes]
        for name, codec, _ in self._saved:
            try:
                column = codec.decode_column([node[name] for node in nodes], scopes)
            except _MISFITS as error:
                raise _located(error, name) from error.__cause__
            deque(map(object.__setattr__, values, repeat(name), column), 0)
        if self._after is not None:
            deque(map(self._after, values, scopes), 0)
        return values


fields_of: Callable[[type], Fields] = cache(Fields)


def _hints(cls: type) -> dict[str, Any]:
    try:
        return typing.get_type_hints(cls, include_extras=True)
    except NameError as error:
        raise Invalid(f"the annotations of {cls.__name__} must work at run time, but {error}") from None


def _is_cached(member: object) -> bool:
    return isinstance(member, cached_property)


class _Instance(Codec):
    """The one declared class; or one of several, or a subclass, that has a name from `stored`."""

    def __init__(self, *declared: type) -> None:
        self.live = declared

    def encode(self, value: Any, scope: Scope) -> Plain:
        cls = type(value)
        if (cls,) == self.live and cls not in KINDS:
            return fields_of(cls).encode(value, scope)
        expect(value, *self.live)
        require(
            cls in KINDS, f'a {cls.__name__} needs a name in the file: give its class @stored("some.name")'
        )
        return {KIND: KINDS[cls], **fields_of(cls).encode(value, scope)}

    def decode(self, node: Plain, scope: Scope) -> Any:
        cls = self.live[0]
        if KIND in expect(node, dict) or len(self.live) > 1:
            if node[KIND] not in CLASSES:
                raise StateError(
                    f"the state holds a {node[KIND]!r}, which is unknown here: import the class that is "
                    "stored under that name, or use the release that wrote it"
                )
            cls = CLASSES[node[KIND]]
            require(issubclass(cls, self.live), f"a {node[KIND]!r} does not belong here")
        return fields_of(cls).decode(node, scope)

    def decode_each(self, nodes: Plain, scope: Scope) -> list[Any]:
        if len(self.live) > 1 or not all(
            type(node) is dict and KIND not in node for node in expect(nodes, list)
        ):
            return super().decode_each(nodes, scope)
        return fields_of(self.live[0]).decode_each(nodes, scope) if nodes else []


class _Anything(Codec):
    """A value that says what it is. Scalars, arrays and lists stand for themselves."""

    direct = SCALARS
    plain = (*SCALARS, np.ndarray, list, dict)

    @cached_property
    def _codecs(self) -> dict[type, Codec]:
        classes = (
            np.ndarray,
            list,
            tuple,
            set,
            frozenset,
            deque,
            dict,
            OrderedDict,
            bytes,
            np.random.Generator,
        )
        return {cls: codec_of(cls) for cls in classes}

    @cached_property
    def _tagged(self) -> dict[str, Codec]:
        return {f"${cls.__name__.lower()}": codec for cls, codec in self._codecs.items()}

    def encode(self, value: Any, scope: Scope) -> Plain:
        value = value.item() if isinstance(value, np.generic) else value
        cls = type(value)
        if cls in SCALARS:
            return value
        if cls not in self._codecs:
            return _Instance(object).encode(value, scope)
        node = self._codecs[cls].encode(value, scope)
        return node if cls in (np.ndarray, list) else {f"${cls.__name__.lower()}": node}

    def decode(self, node: Plain, scope: Scope) -> Any:
        if type(node) in SCALARS:
            return node
        if not isinstance(node, dict):
            return self._codecs[type(node)].decode(node, scope)
        if KIND in node:
            return _Instance(object).decode(node, scope)
        ((tag, inner),) = node.items()
        return self._tagged[tag].decode(inner, scope)


_ANYTHING = _Anything()
