"""Codecs for the values that are not classes of their own: scalars, arrays, collections and generators.

A codec turns a value into plain data and back, and refuses, either way, what does not fit its annotation.
"""

from collections import deque
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from streamrep.storage.plain_data import Plain
from streamrep.storage.schema import Check, Invalid, Scope, require

SCALARS = frozenset({type(None), bool, int, float, str})


class Codec:
    #: The classes of its values, and of their plain forms, by which a union tells its members apart.
    live: tuple[type, ...] = (object,)
    plain: tuple[type, ...] = (dict,)
    #: The classes whose values stand for themselves, so that a caller can skip the call.
    direct: frozenset[type] = frozenset()

    def encode(self, value: Any, scope: Scope) -> Plain:
        raise NotImplementedError

    def decode(self, node: Plain, scope: Scope) -> Any:
        raise NotImplementedError

    def encode_each(self, values: Collection[Any], scope: Scope) -> list[Plain]:
        if self.direct.issuperset(map(type, values)):
            return list(values)
        return [self.encode(value, scope.copy()) for value in values]

    def decode_each(self, nodes: Plain, scope: Scope) -> list[Any]:
        if self.direct.issuperset(map(type, expect(nodes, list))):
            return list(nodes)
        return [self.decode(node, scope.copy()) for node in nodes]

    def decode_column(self, nodes: list[Plain], scopes: list[Scope]) -> list[Any]:
        """One field of many records, each of which has its own scope."""
        if self.direct.issuperset(map(type, nodes)):
            return nodes
        return list(map(self.decode, nodes, scopes))


def expect(value: Any, *classes: type) -> Any:
    if not isinstance(value, classes):
        wanted = " or ".join(sorted(cls.__name__ for cls in classes))
        raise Invalid(f"it is of type {type(value).__name__}, not {wanted}")
    return value


class Scalar(Codec):
    def __init__(self, classes: Collection[type]) -> None:
        self.live = self.plain = tuple(classes)
        self.direct = frozenset(classes)

    def encode(self, value: Any, scope: Scope) -> Plain:
        if type(value) in self.direct:
            return value
        value = value.item() if isinstance(value, np.generic) else value
        if isinstance(value, int) and int not in self.direct and float in self.direct:
            return float(value)
        return expect(value, *self.live)

    def decode(self, node: Plain, scope: Scope) -> Any:
        return self.encode(node, scope)


class OneOf(Check):
    on_saving = True

    def __init__(self, choices: Sequence[object]) -> None:
        self._choices = choices

    def test(self, value: Any, scope: Scope) -> None:
        require(value in self._choices, f"it is none of {self._choices}")


class Array(Codec):
    live = plain = (np.ndarray,)

    def __init__(self, dtype: np.dtype[Any] | None) -> None:
        self._dtype = dtype
        #: An equal dtype met before. Comparing structured ones costs more than the rest of a small array.
        self._equal = dtype

    def encode(self, value: Any, scope: Scope) -> Plain:
        found = expect(value, np.ndarray).dtype
        if found is not self._dtype:
            require(not found.hasobject, "an array of Python objects is not plain data")
            if self._dtype is not None and found != self._dtype:
                raise Invalid(f"its entries are {found}, not {self._dtype}")
        return value

    def decode(self, node: Plain, scope: Scope) -> Any:
        found, dtype = expect(node, np.ndarray).dtype, self._dtype
        if dtype is None or found is dtype:
            return node
        if found is self._equal or found == dtype:
            self._equal = found
            return np.ndarray(node.shape, dtype, node)
        if not (found.names and dtype.names):
            raise Invalid(f"its entries are {found}, not {dtype}")
        # Fields go by name, so a structured type may gain fields, which begin as zeros, or reorder them.
        array = np.zeros(node.shape, dtype)
        for name in found.names:
            require(name in dtype.names and found[name] == dtype[name], f"its field {name} does not fit")
            array[name] = node[name]
        return array


class Bytes(Codec):
    live, plain = (bytes,), (np.ndarray,)

    def encode(self, value: Any, scope: Scope) -> Plain:
        return np.frombuffer(expect(value, bytes), np.uint8)

    def decode(self, node: Plain, scope: Scope) -> Any:
        return expect(node, np.ndarray).tobytes()


class Items(Codec):
    """A list, a set, or a tuple of any length."""

    plain = (list,)

    def __init__(self, cls: type, item: Codec) -> None:
        self.live, self._item = (cls,), item

    def encode(self, value: Any, scope: Scope) -> Plain:
        return self._item.encode_each(expect(value, *self.live), scope)

    def decode(self, node: Plain, scope: Scope) -> Any:
        return self.live[0](self._item.decode_each(node, scope))


class Tuple(Codec):
    live, plain = (tuple,), (list,)

    def __init__(self, parts: Sequence[Codec]) -> None:
        self._parts = parts

    def encode(self, value: Any, scope: Scope) -> Plain:
        pairs = zip(self._parts, expect(value, tuple), strict=True)
        return [codec.encode(part, scope) for codec, part in pairs]

    def decode(self, node: Plain, scope: Scope) -> Any:
        pairs = zip(self._parts, expect(node, list), strict=True)
        return tuple([codec.decode(part, scope) for codec, part in pairs])

    def decode_each(self, nodes: Plain, scope: Scope) -> list[Any]:
        if set(map(type, expect(nodes, list))) == {list} and set(map(len, nodes)) == {len(self._parts)}:
            columns = zip(self._parts, zip(*nodes, strict=True), strict=True)
            if all(codec.direct.issuperset(map(type, column)) for codec, column in columns):
                return list(map(tuple, nodes))
        return super().decode_each(nodes, scope)


class Queue(Codec):
    live = (deque,)

    def __init__(self, item: Codec) -> None:
        self._item = item

    def encode(self, value: Any, scope: Scope) -> Plain:
        return {"items": self._item.encode_each(expect(value, deque), scope), "limit": value.maxlen}

    def decode(self, node: Plain, scope: Scope) -> Any:
        return deque(self._item.decode_each(expect(node, dict)["items"], scope), node["limit"])


class Mapping(Codec):
    """Keys and values are two lists, so that a key keeps its type and never meets the format's own names."""

    def __init__(self, cls: type, key: Codec, value: Codec) -> None:
        self.live, self._key, self._value = (cls,), key, value

    def encode(self, value: Any, scope: Scope) -> Plain:
        keys = self._key.encode_each(expect(value, dict), scope)
        return {"keys": keys, "values": self._value.encode_each(value.values(), scope)}

    def decode(self, node: Plain, scope: Scope) -> Any:
        keys = self._key.decode_each(expect(node, dict)["keys"], scope)
        return self.live[0](zip(keys, self._value.decode_each(node["values"], scope), strict=True))


class Generator(Codec):
    live = (np.random.Generator,)

    def encode(self, value: Any, scope: Scope) -> Plain:
        return expect(expect(value, *self.live).bit_generator, np.random.PCG64).state

    def decode(self, node: Plain, scope: Scope) -> Any:
        generator = np.random.Generator(np.random.PCG64(0))
        generator.bit_generator.state = node
        return generator


class Union(Codec):
    """Scalars, and members that differ both as values and as plain data."""

    def __init__(self, members: Sequence[Codec]) -> None:
        self._members = members
        self.live = tuple(cls for member in members for cls in member.live)
        self.plain = tuple(cls for member in members for cls in member.plain)
        self.direct = frozenset[type]().union(*(member.direct for member in members))

    def encode(self, value: Any, scope: Scope) -> Plain:
        value = value.item() if isinstance(value, np.generic) else value
        fitting = (member for member in self._members if isinstance(value, member.live))
        return next(fitting, self._members[0]).encode(value, scope)

    def decode(self, node: Plain, scope: Scope) -> Any:
        fitting = (member for member in self._members if isinstance(node, member.plain))
        return next(fitting, self._members[0]).decode(node, scope)


class Checked(Codec):
    def __init__(self, inner: Codec, checks: Sequence[Check]) -> None:
        self.live, self.plain, self._inner = inner.live, inner.plain, inner
        self._checks, self._early = checks, [check for check in checks if check.on_saving]

    def encode(self, value: Any, scope: Scope) -> Plain:
        node = self._inner.encode(value, scope)
        if value is not None:
            for check in self._early:
                check.test(value, scope)
        return node

    def decode(self, node: Plain, scope: Scope) -> Any:
        value = self._inner.decode(node, scope)
        if value is not None:
            for check in self._checks:
                check.test(value, scope)
        return value


class Reference(Codec):
    """A `Shared` value."""

    def __init__(self, inner: Codec, name: str) -> None:
        self.live, self.plain, self._inner, self._name = inner.live, (*{dict, *inner.plain},), inner, name

    def encode(self, value: Any, scope: Scope) -> Plain:
        if value is not None and scope.get(self._name) is value:
            return {"$shared": self._name}
        node = self._inner.encode(value, scope)
        if value is not None:
            scope.setdefault(self._name, value)
        return node

    def decode(self, node: Plain, scope: Scope) -> Any:
        if isinstance(node, dict) and "$shared" in node:
            require(node["$shared"] == self._name in scope, "it refers to a value that the state lacks")
            return expect(scope[self._name], *self.live)
        value = self._inner.decode(node, scope)
        if value is not None:
            scope.setdefault(self._name, value)
        return value


class Converted(Codec):
    """A value stored `As` another form."""

    def __init__(self, form: Any, inner: Codec) -> None:
        self._form, self._inner = form, inner

    def encode(self, value: Any, scope: Scope) -> Plain:
        return self._inner.encode(self._form.of(value), scope)

    def decode(self, node: Plain, scope: Scope) -> Any:
        return self._inner.decode(node, scope).restore()
