"""A hint to the processor, for kernels that jump about in arrays larger than its cache."""

from __future__ import annotations

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from qladder.runtime.jit import inline


def _type_hint(_typing: Any, array: Any, index: Any) -> Any:
    def emit(context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        data = context.make_array(array)(context, builder, args[0]).data
        position = context.cast(builder, args[1], index, types.intp)
        pointer, word = ir.IntType(8).as_pointer(), ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [pointer, word, word, word])
        hint = builder.module.declare_intrinsic("llvm.prefetch", [pointer], kind)
        address = builder.bitcast(builder.gep(data, [position]), pointer)
        builder.call(hint, [address, word(0), word(3), word(1)])  # read, keep close, data
        return context.get_dummy_value()

    return types.void(array, index), emit


_hint = intrinsic(_type_hint)


@inline
def prefetch(array: Any, index: int) -> None:
    """Start loading `array[index]`. An index out of bounds does no harm."""
    _hint(array, index)
