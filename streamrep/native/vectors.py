"""Dot products and scaled sums for kernels, eight numbers at a time.

Most vectors here have 3 to 40 entries. At that length a call to BLAS costs more than the arithmetic, and the
compiler's own vectorised loop leaves most entries to its scalar tail. So these emit the vector instructions
themselves, with a mask for the tail. Arrays must be contiguous, of single or double precision.
"""

from collections.abc import Callable
from typing import Any, cast

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from numpy.typing import NDArray

from streamrep.native.compiled import inlined, routine
from streamrep.native.views import check_at_most, row_at

_LANES = 8
_INT, _INT32, _DOUBLE = ir.IntType(64), ir.IntType(32), ir.DoubleType()
_DOUBLES = ir.VectorType(_DOUBLE, _LANES)
_ZEROS = ir.Constant(_DOUBLES, None)
_FLAGS = ("contract", "reassoc", "nsz")


def _call(builder: Any, name: str, result: Any, *arguments: Any, **options: Any) -> Any:
    signature = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), arguments, **options)


def _spread(builder: Any, value: Any) -> Any:
    empty = ir.Constant(ir.VectorType(value.type, _LANES), None)
    first = builder.insert_element(empty, value, _INT32(0))
    return builder.shuffle_vector(first, empty, ir.Constant(ir.VectorType(_INT32, _LANES), None))


class _Lanes:
    """Loads and stores of eight entries of an array, as doubles. A mask of None means all eight."""

    def __init__(self, context: Any, builder: Any, kind: Any, value: Any) -> None:
        array = context.make_array(kind)(context, builder, value)
        self.builder, self.data, self.shape = builder, array.data, cgutils.unpack_tuple(builder, array.shape)
        self.context, self.size = context, array.nitems
        self.bits = kind.dtype.bitwidth
        self.vector = ir.VectorType(context.get_value_type(kind.dtype), _LANES)

    def _at(self, start: Any, mask: Any) -> Any:
        lanes = _INT(_LANES)
        if mask is not None:
            lanes = self.builder.zext(
                self.builder.ctpop(self.builder.bitcast(mask, ir.IntType(_LANES))), _INT
            )
        check_at_most(self.context, self.builder, self.builder.add(start, lanes), self.size)
        return self.builder.bitcast(self.builder.gep(self.data, [start]), self.vector.as_pointer())

    def load(self, start: Any, mask: Any) -> Any:
        if mask is None:
            value = self.builder.load(self._at(start, mask), align=4)
        else:
            name, zeros = f"llvm.masked.load.v{_LANES}f{self.bits}.p0", ir.Constant(self.vector, None)
            value = _call(self.builder, name, self.vector, self._at(start, mask), _INT32(4), mask, zeros)
        return value if self.bits == 64 else self.builder.fpext(value, _DOUBLES)

    def store(self, value: Any, start: Any, mask: Any) -> None:
        if mask is None:
            self.builder.store(value, self._at(start, mask), align=8)
        else:
            name = f"llvm.masked.store.v{_LANES}f64.p0"
            _call(self.builder, name, ir.VoidType(), value, self._at(start, mask), _INT32(8), mask)


def _sweep(builder: Any, count: Any, body: Callable[[Any, Any], None]) -> None:
    """Emit `body(start, mask)` for each whole group of lanes, and once more for what is left."""
    whole = builder.and_(count, _INT(-_LANES))
    with cgutils.for_range_slice(builder, _INT(0), whole, _INT(_LANES)) as (start, _):
        body(start, None)
    lanes = ir.Constant(ir.VectorType(_INT, _LANES), list(range(_LANES)))
    with builder.if_then(builder.icmp_signed("<", whole, count), likely=True):
        body(whole, builder.icmp_signed("<", lanes, _spread(builder, builder.sub(count, whole))))


def _sum_of_products(builder: Any, total: Any, left: Any, right: Any) -> None:
    product = builder.fmul(left, right, flags=_FLAGS)
    builder.store(builder.fadd(builder.load(total), product, flags=_FLAGS), total)


def _fold(builder: Any, left: Any, right: Any) -> Any:
    """Sums of neighbouring lanes: those of `left`, then those of `right`."""
    picks = [
        ir.Constant(ir.VectorType(_INT32, _LANES), list(range(first, 2 * _LANES, 2))) for first in (0, 1)
    ]
    return builder.fadd(*(builder.shuffle_vector(left, right, pick) for pick in picks), flags=_FLAGS)


def _products(builder: Any, left: _Lanes, rights: list[_Lanes], count: Any) -> list[Any]:
    """One dot product, or four, whose lanes are summed together."""
    totals = [cgutils.alloca_once_value(builder, _ZEROS) for _ in rights]

    def body(start: Any, mask: Any) -> None:
        x = left.load(start, mask)
        for right, total in zip(rights, totals, strict=True):
            _sum_of_products(builder, total, x, right.load(start, mask))

    _sweep(builder, count, body)
    sums = [builder.load(total) for total in totals]
    if len(sums) == 1:
        return [
            _call(
                builder, f"llvm.vector.reduce.fadd.v{_LANES}f64", _DOUBLE, _DOUBLE(0), *sums, fastmath=_FLAGS
            )
        ]
    pairs = _fold(builder, _fold(builder, *sums[:2]), _fold(builder, *sums[2:]))
    folded = _fold(builder, pairs, pairs)
    return [builder.extract_element(folded, _INT32(lane)) for lane in range(4)]


def _arrays(context: Any, builder: Any, kinds: Any, values: Any) -> list[_Lanes]:
    assert all(kind.layout == "C" for kind in kinds)
    return [_Lanes(context, builder, kind, value) for kind, value in zip(kinds, values, strict=True)]


def _dot(_: Any, left: Any, right: Any, count: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        arrays = _arrays(context, builder, signature.args[:2], values[:2])
        return _products(builder, arrays[0], arrays[1:], values[2])[0]

    return types.float64(left, right, types.int64), generate


def _four_dots(_: Any, left: Any, one: Any, two: Any, three: Any, four: Any, count: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        arrays = _arrays(context, builder, signature.args[:5], values[:5])
        return context.make_tuple(
            builder, signature.return_type, _products(builder, arrays[0], arrays[1:], values[5])
        )

    return types.UniTuple(types.float64, 4)(left, one, two, three, four, types.int64), generate


def _add(_: Any, target: Any, weight: Any, source: Any, count: Any) -> Any:
    assert target.dtype == types.float64

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        into, of = _arrays(context, builder, signature.args[::2], values[::2])
        factor = _spread(builder, values[1])

        def body(start: Any, mask: Any) -> None:
            product = builder.fmul(factor, of.load(start, mask), flags=_FLAGS)
            into.store(builder.fadd(into.load(start, mask), product, flags=_FLAGS), start, mask)

        _sweep(builder, values[3], body)

    return types.void(target, types.float64, source, types.int64), generate


def _weighted_sums(
    builder: Any, weights: list[_Lanes], rows: _Lanes, count: Any, start: Any, mask: Any
) -> list[Any]:
    """For each of `weights`, one group of lanes of its sum over the first `count` rows."""
    totals = [cgutils.alloca_once_value(builder, _ZEROS) for _ in weights]
    with cgutils.for_range(builder, count) as loop:
        row = rows.load(builder.add(builder.mul(loop.index, rows.shape[1]), start), mask)
        for by, total in zip(weights, totals, strict=True):
            weight = _spread(builder, builder.load(builder.gep(by.data, [loop.index])))
            _sum_of_products(builder, total, weight, row)
    return [builder.load(total) for total in totals]


def _combine(_: Any, target: Any, weights: Any, rows: Any, count: Any, width: Any) -> Any:
    assert target.dtype == weights.dtype == types.float64

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        into, by, of = _arrays(context, builder, signature.args[:3], values[:3])

        def body(start: Any, mask: Any) -> None:
            [total] = _weighted_sums(builder, [by], of, values[3], start, mask)
            into.store(builder.fadd(into.load(start, mask), total, flags=_FLAGS), start, mask)

        _sweep(builder, values[4], body)

    return types.void(target, weights, rows, types.int64, types.int64), generate


def _four_combines(_: Any, out: Any, one: Any, two: Any, three: Any, four: Any, rows: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        into, *by, of = _arrays(context, builder, signature.args, values)
        count, width = builder.sub(of.shape[0], _INT(1)), of.shape[1]

        def body(start: Any, mask: Any) -> None:
            last = of.load(builder.add(builder.mul(count, width), start), mask)
            for place, total in enumerate(_weighted_sums(builder, by, of, count, start, mask)):
                at = builder.add(builder.mul(_INT(place), into.shape[1]), start)
                into.store(builder.fadd(total, last, flags=_FLAGS), at, mask)

        _sweep(builder, width, body)

    return types.void(out, one, two, three, four, rows), generate


def _highest(_: Any, vector: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        [of] = _arrays(context, builder, signature.args, values)
        top = cgutils.alloca_once_value(builder, ir.Constant(_DOUBLES, [float("-inf")] * _LANES))

        def body(start: Any, mask: Any) -> None:
            new, old = of.load(start, mask), builder.load(top)
            higher = builder.fcmp_ordered(">", new, old)
            builder.store(
                builder.select(higher if mask is None else builder.and_(higher, mask), new, old), top
            )

        _sweep(builder, of.shape[0], body)
        return _call(builder, f"llvm.vector.reduce.fmax.v{_LANES}f64", _DOUBLE, builder.load(top))

    return types.float64(vector), generate


def _within(_: Any, vector: Any, bound: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        # Without their signs, doubles order as their bits do, and NaN comes last.
        [of], words = _arrays(context, builder, signature.args[:1], values[:1]), ir.VectorType(_INT, _LANES)
        top = cgutils.alloca_once_value(builder, ir.Constant(words, None))

        def body(start: Any, mask: Any) -> None:
            new = builder.and_(
                builder.bitcast(of.load(start, mask), words), _spread(builder, _INT(2**63 - 1))
            )
            builder.store(_call(builder, f"llvm.smax.v{_LANES}i64", words, new, builder.load(top)), top)

        _sweep(builder, of.shape[0], body)
        largest = _call(builder, f"llvm.vector.reduce.smax.v{_LANES}i64", _INT, builder.load(top))
        return builder.icmp_signed("<=", largest, builder.bitcast(values[1], _INT))

    return types.boolean(vector, types.float64), generate


_Array = NDArray[Any]

#: dot(left, right, count), over the first `count` entries.
dot = cast(Callable[[_Array, _Array, int], float], intrinsic(_dot))
#: four_dots(left, one, two, three, four, count) reads `left` once for all four.
four_dots = cast(Callable[..., tuple[float, float, float, float]], intrinsic(_four_dots))
#: add(target, weight, source, count) is target[:count] += weight * source[:count].
add = cast(Callable[[_Array, float, _Array, int], None], intrinsic(_add))
#: combine(target, weights, rows, count, width) is target[:width] += weights[:count] @ rows[:count, :width].
combine = cast(Callable[[_Array, _Array, _Array, int, int], None], intrinsic(_combine))
#: four_combines(out, one, two, three, four, rows) is out[:4] = [one, …, four] @ rows[:-1] + rows[-1].
four_combines = cast(Callable[..., None], intrinsic(_four_combines))
#: highest(vector) passes over NaN.
highest = cast(Callable[[_Array], float], intrinsic(_highest))
#: within(vector, bound) is whether every entry is at most `bound` in size. NaN is not.
within = cast(Callable[[_Array, float], bool], intrinsic(_within))


@routine
def project(out: _Array, rows: _Array, x: _Array, count: int, width: int) -> None:
    """out[:count] = rows[:count, :width] @ x[:width]."""
    fours = count - count % 4
    for i in range(0, fours, 4):
        out[i], out[i + 1], out[i + 2], out[i + 3] = four_dots(
            x,
            row_at(rows, i, 0),
            row_at(rows, i + 1, 0),
            row_at(rows, i + 2, 0),
            row_at(rows, i + 3, 0),
            width,
        )
    for i in range(fours, count):
        out[i] = dot(x, row_at(rows, i, 0), width)


@inlined
def clear(values: _Array, count: int) -> None:
    for i in range(count):
        values[i] = 0.0
