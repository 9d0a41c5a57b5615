"""New arrays inside kernels. numba would compile a function for each use of NumPy's own."""

from typing import Any

import numpy as np
from numba import types
from numba.core import cgutils
from numba.core.imputils import impl_ret_borrowed
from numba.extending import intrinsic
from numba.np.arrayobj import _empty_nd_impl

from skpsdd.base.jit import inline
from skpsdd.base.lanes import LANES


def _maker(is_zeroed: bool) -> Any:
    @intrinsic
    def make(context: Any, shape: Any, dtype: Any) -> tuple:
        is_tuple = isinstance(shape, types.BaseTuple)
        kind = types.Array(dtype.instance_type, len(shape) if is_tuple else 1, "C")

        def generate(context: Any, builder: Any, signature: Any, args: tuple) -> Any:
            values = cgutils.unpack_tuple(builder, args[0]) if is_tuple else args[:1]
            pairs = zip(values, shape if is_tuple else [shape], strict=True)
            sizes = [context.cast(builder, *pair, types.intp) for pair in pairs]
            array = _empty_nd_impl(context, builder, kind, sizes)
            if is_zeroed:
                cgutils.memset(builder, array.data, builder.mul(array.itemsize, array.nitems), 0)
            return array._getvalue()

        return kind(shape, dtype), generate

    return make


empty = _maker(False)
zeros = _maker(True)


@inline
def vectors(n: int) -> np.ndarray:
    """Room for `n` vectors, none of which straddles more cache lines than it must."""
    return _aligned(empty((n + 1, LANES), np.float64))[:n]


@intrinsic
def _aligned(context: Any, array: Any) -> tuple:
    """The array, moved on to the start of a cache line. Its last row is then past its memory."""

    def generate(context: Any, builder: Any, signature: Any, args: tuple) -> Any:
        moved = context.make_array(array)(context, builder, args[0])
        address = builder.ptrtoint(moved.data, cgutils.intp_t)
        start = builder.and_(builder.add(address, address.type(63)), address.type(-64))
        moved.data = builder.inttoptr(start, moved.data.type)
        return impl_ret_borrowed(context, builder, array, moved._getvalue())

    return array(array), generate
