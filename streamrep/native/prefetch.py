"""Ask the processor for a row of a table before a kernel needs it."""

from collections.abc import Callable
from typing import Any, cast

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from numpy.typing import NDArray

from streamrep.native.compiled import inlined

_BYTES, _INT32 = ir.IntType(8).as_pointer(), ir.IntType(32)


def _prefetch(_: Any, table: Any, index: Any) -> Any:
    def generate(context: Any, builder: Any, _: Any, values: Any) -> None:
        array = context.make_array(table)(context, builder, values[0])
        address = builder.bitcast(builder.gep(array.data, values[1:]), _BYTES)
        kind = ir.FunctionType(ir.VoidType(), [_BYTES, _INT32, _INT32, _INT32])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [address, _INT32(0), _INT32(3), _INT32(1)])  # data, to be read soon

    return types.none(table, types.int64), generate


#: prefetch(array, index) begins to load the cache line of a contiguous array's entry, counted flat.
prefetch = cast(Callable[[NDArray[Any], int], None], intrinsic(_prefetch))


@inlined
def prefetch_row(table: NDArray[Any], row: int) -> None:
    for column in range(0, table.shape[1], 64 // table.itemsize):
        prefetch(table, row * table.shape[1] + column)
