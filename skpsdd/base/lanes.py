"""A SIMD value for kernels: one row of an array of shape (n, LANES), held in registers.

A node of a circuit has too little work for LLVM to vectorise a loop over it well. These
operations state the vector directly, and LLVM splits it to fit the processor.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model

LANES = 16


class _Lanes(types.Type):
    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(f"Lanes({dtype})")


@register_model(_Lanes)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: _Lanes) -> None:
        scalar = manager.lookup(lanes.dtype).get_value_type()
        super().__init__(manager, lanes, ir.VectorType(scalar, LANES))


def _address(context: Any, builder: Any, signature: Any, args: tuple) -> Any:
    array = signature.args[0]
    data = context.make_array(array)(context, builder, args[0]).data
    vectors = builder.bitcast(data, context.get_value_type(_Lanes(array.dtype)).as_pointer())
    return builder.gep(vectors, [context.cast(builder, args[1], signature.args[1], types.intp)])


@intrinsic
def load(context: Any, array: Any, index: Any) -> tuple:
    """``array[index]``, for a C-contiguous array."""

    def generate(context: Any, builder: Any, signature: Any, args: tuple) -> Any:
        return builder.load(_address(context, builder, signature, args), align=8)

    return _Lanes(array.dtype)(array, index), generate


@intrinsic
def store(context: Any, array: Any, index: Any, value: Any) -> tuple:
    """``array[index] = value``, for a C-contiguous array."""

    def generate(context: Any, builder: Any, signature: Any, args: tuple) -> None:
        builder.store(args[2], _address(context, builder, signature, args), align=8)

    return types.void(array, index, _Lanes(array.dtype)), generate


@intrinsic
def splat(context: Any, scalar: Any) -> tuple:
    """A scalar in every lane."""

    def generate(context: Any, builder: Any, signature: Any, args: tuple) -> Any:
        blank = ir.Constant(context.get_value_type(signature.return_type), ir.Undefined)
        first = builder.insert_element(blank, args[0], cgutils.int32_t(0))
        return builder.shuffle_vector(first, blank, ir.VectorType(cgutils.int32_t, LANES)(None))

    return _Lanes(scalar)(scalar), generate


@intrinsic
def nonzero(context: Any, words: Any) -> tuple:
    """A uint64 whose bit i tells whether the word in lane i is not zero."""

    def generate(context: Any, builder: Any, signature: Any, args: tuple) -> Any:
        flags = builder.icmp_unsigned("!=", args[0], args[0].type(None))
        return builder.zext(builder.bitcast(flags, ir.IntType(LANES)), ir.IntType(64))

    return types.uint64(words), generate


@intrinsic
def maximum(context: Any, left: Any, right: Any) -> tuple:
    """The larger of two floats, in each lane."""

    def generate(context: Any, builder: Any, signature: Any, args: tuple) -> Any:
        return builder.select(builder.fcmp_ordered(">", *args), *args)

    return left(left, left), generate


def _define(symbol: Callable, instruction: str) -> None:
    @intrinsic
    def apply(context: Any, left: Any, right: Any) -> tuple:
        return left(left, left), lambda _, builder, __, args: getattr(builder, instruction)(*args)

    @overload(symbol)
    def _(left, right):  # type: ignore[no-untyped-def]  # numba compares the two signatures.
        return (lambda left, right: apply(left, right)) if isinstance(left, _Lanes) else None


_define(operator.and_, "and_")
_define(operator.or_, "or_")
_define(operator.xor, "xor")
_define(operator.add, "fadd")
_define(operator.mul, "fmul")
_define(operator.sub, "fsub")
_define(operator.truediv, "fdiv")
