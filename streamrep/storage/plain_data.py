"""Plain data as bytes. Plain data is JSON's values and NumPy arrays; a record is one such value, whole."""

import ast
import json
import math
import struct
from functools import lru_cache
from typing import Any, TypeAlias

import numpy as np
from numpy.lib.format import descr_to_dtype, dtype_to_descr

from streamrep.native.growable import growable
from streamrep.storage.schema import require

Plain: TypeAlias = Any
Chunk: TypeAlias = bytes | memoryview

#: What a record begins with: how many bytes of JSON follow, and then how many of arrays.
LENGTHS = struct.Struct("<QQ")

_LARGE = 65_536  # bytes, from which an array is handed over without a copy


def chunks(value: Plain) -> list[Chunk]:
    """A record in parts. Large ones are views of the arrays, so write them before the arrays change."""
    arrays: list[Chunk] = []

    def describe(array: Any) -> Plain:
        large = array.nbytes >= _LARGE
        arrays.append(array.ravel().view(np.uint8).data if large else array.tobytes())
        return {"$array": _name_of(array.dtype), "shape": array.shape}

    text = json.JSONEncoder(separators=(",", ":"), check_circular=False, default=describe).encode(value)
    return [LENGTHS.pack(len(text), sum(map(len, arrays))), text.encode(), *arrays]


def pack(value: Plain) -> bytes:
    """A record that needs nothing else to be read.

    >>> unpack(pack({"counts": np.arange(3), "names": ["ana", None]}))
    {'counts': array([0, 1, 2]), 'names': ['ana', None]}
    """
    return b"".join(chunks(value))


def unpack(record: Chunk, arrays: bool = True) -> Plain:
    """The inverse of `pack`. `arrays` come back as writable C-ordered copies, or else are only described."""
    record = memoryview(record)
    require(len(record) >= LENGTHS.size, "a record is cut short")
    text_size, array_size = LENGTHS.unpack_from(record)
    start = LENGTHS.size + text_size
    require(start + array_size == len(record), "a record's lengths do not add up")
    text = str(record[LENGTHS.size : start], "utf-8")
    if not arrays:
        return json.loads(text)

    def revive(node: dict[str, Plain]) -> Plain:
        nonlocal start
        if "$array" not in node:
            return node
        array = np.ndarray(node["shape"], _dtype_of(node["$array"]), record, start)
        start += array.nbytes
        if array.dtype.names:  # `copy` would leave stray memory in the padding, for the next save to write
            return np.ndarray(array.shape, array.dtype, np.array(record[start - array.nbytes : start]))
        copy = growable(array.shape, array.dtype)
        copy[...] = array
        return copy

    value = json.JSONDecoder(object_hook=revive).decode(text)
    require(start == len(record), "a record has bytes that belong to no array")
    return value


def readable(value: Plain) -> Any:
    """Strict JSON's values alone: an array is a list, its records are objects, and NaN is None.

    >>> readable({"mean": np.array([0.5, np.nan]), "head": np.ones((), [("count", "i4")])})
    {'mean': [0.5, None], 'head': {'count': 1}}
    """
    if isinstance(value, np.ndarray | np.generic):
        if value.dtype.names is None:
            return readable(value.tolist())
        records: Any = value
        return {name: readable(records[name]) for name in value.dtype.names}
    if isinstance(value, dict):
        return {name: readable(part) for name, part in value.items()}
    if isinstance(value, list | tuple):
        return list(map(readable, value))
    return None if isinstance(value, float) and not math.isfinite(value) else value


@lru_cache(256)
def _name_of(dtype: np.dtype[Any]) -> str:
    """As in the header of a .npy file."""
    return str(dtype_to_descr(dtype))


@lru_cache(256)
def _dtype_of(name: str) -> np.dtype[Any]:
    description: Any = ast.literal_eval(name) if name.startswith("[") else name
    dtype = descr_to_dtype(description)
    require(dtype.itemsize and not dtype.hasobject, f"an array has the type {name}, which is not plain data")
    return dtype
