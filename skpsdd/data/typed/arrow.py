"""Arrow's columns, whether they stand in a pyarrow table or in a pandas frame.

All cells here are chunked arrays.
"""

from dataclasses import replace
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise
from typing import Any

import numpy as np

from skpsdd.base.wording import listed
from skpsdd.data.typed.cells import Dtype, as_objects, unsupported


def describe(cells: Any, name: str) -> tuple[Any, Dtype]:
    """The cells in a plain type, and how to write them again. The `name` is for messages."""
    import pyarrow as pa

    native = cells.type
    if pa.types.is_run_end_encoded(native):
        raise unsupported(name, "run-end encoded cells")
    stored = _stored(_plain(native))
    if pa.types.is_nested(stored):
        raise unsupported(name, "lists or dicts")
    dtype = _named(native)
    if pa.types.is_dictionary(native):
        lists = [chunk.dictionary.to_pylist() for chunk in cells.chunks]
        lists = [[label for label in labels if label is not None] for labels in lists]
        declared = list(dict.fromkeys(label for labels in lists for label in labels))
        if native.ordered:
            declared = _in_order(declared, lists, name)
        dtype = replace(dtype, declared=declared, ordered=native.ordered)
    elif pa.types.is_decimal(native):
        options = {"precision": native.precision, "scale": native.scale}
        dtype = replace(dtype, numbers="float64", options=dtype.options | options)
    elif pa.types.is_integer(native):
        dtype = replace(dtype, numbers=str(native))
    elif pa.types.is_floating(native):
        dtype = replace(dtype, numbers=f"float{native.bit_width}")
    return _decoded(cells), dtype


def _named(native: Any) -> Dtype:
    import pyarrow as pa

    # Arrow cannot parse the names of all its types, but it reads a schema back.
    return Dtype(str(native), {"arrow": pa.schema([("", native)]).serialize().to_pybytes().hex()})


def _native(dtype: Dtype) -> Any:
    """The inverse of `_named`."""
    import pyarrow as pa

    if "arrow" not in dtype.options:
        return pa.type_for_alias(dtype.name)
    return pa.ipc.read_schema(pa.py_buffer(bytes.fromhex(dtype.options["arrow"]))).types[0]


def _in_order(labels: list, lists: list[list], name: str) -> list:
    """The `labels` in the one order that agrees with each of the `lists`."""
    steps = dict.fromkeys(pair for each in lists for pair in pairwise(dict.fromkeys(each)))
    sorter: TopologicalSorter = TopologicalSorter(dict.fromkeys(labels, ()))
    for lower, higher in steps:
        sorter.add(higher, lower)
    head = f"Column {name!r} is an ordered dictionary whose chunks"
    advice = "Give all its chunks one dictionary."
    try:
        order = list(sorter.static_order())
    except CycleError as error:
        cycle = listed(error.args[1][:-1])
        raise ValueError(f"{head} disagree on the order of {cycle}. {advice}") from None
    for pair in pairwise(order):
        if pair not in steps:
            raise ValueError(f"{head} leave the order of {listed(pair)} open. {advice}")
    return order


def in_microseconds(dtype: Dtype) -> Dtype:
    """The type of times that is like `dtype`, but for its unit."""
    import pyarrow as pa

    native = _native(dtype)
    if pa.types.is_duration(native):
        return _named(pa.duration("us"))
    return replace(_named(pa.timestamp("us", dtype.zone)), zone=dtype.zone)


def column(data: np.ndarray, dtype: Dtype) -> Any:
    import pyarrow as pa

    if dtype.decimals is not None:
        data = as_objects(data, dtype)
    # Left to itself, Arrow takes Python's integers for int64.
    are_integers = data.dtype == object and pa.types.is_uint64(_plain(_native(dtype)))
    cells = pa.array(data, pa.uint64() if are_integers else None, from_pandas=True)
    return _cast(pa.chunked_array([cells]), dtype)


def replaced(old: Any, rows: np.ndarray, new: Any, dtype: Dtype) -> Any:
    """The `old` cells, with the `new` ones in `rows`."""
    import pyarrow as pa

    old, new = (_decoded(_cast(_decoded(cells), dtype)) for cells in (old, new))
    sources = np.arange(len(old))
    sources[rows] = len(old) + np.arange(len(rows))
    return _cast(pa.chunked_array([*old.chunks, *new.chunks]).take(sources), dtype)


def _stored(native: Any) -> Any:
    """The type itself, or that in which an extension type is stored."""
    return getattr(native, "storage_type", native)


def _plain(native: Any) -> Any:
    """A type for the same values that is no dictionary, nor a view, which has few kernels."""
    import pyarrow as pa

    if pa.types.is_dictionary(native):
        return _plain(native.value_type)
    views = {"string_view": pa.large_string(), "binary_view": pa.large_binary()}
    return views.get(str(native), native)


def _decoded(cells: Any) -> Any:
    import pyarrow as pa

    plain = _plain(cells.type)
    if not pa.types.is_dictionary(cells.type):
        return cells.cast(plain)
    return pa.chunked_array([x.dictionary.cast(plain).take(x.indices) for x in cells.chunks], plain)


def _cast(cells: Any, dtype: Dtype) -> Any:
    import pyarrow as pa
    import pyarrow.compute as pc

    target = _native(dtype)
    plain = _plain(target)
    if cells.null_count == len(cells):
        cells = pa.chunked_array([pa.nulls(len(cells), plain)])
    if not pa.types.is_dictionary(target):
        return cells.cast(plain, safe=False).cast(target)
    labels = pa.array(dtype.declared, plain)
    codes = pc.index_in(cells.cast(plain), labels).combine_chunks()
    if len(labels) - 1 <= np.iinfo(str(target.index_type)).max:
        codes = codes.cast(target.index_type)
    labels = labels.cast(target.value_type)
    return pa.chunked_array([pa.DictionaryArray.from_arrays(codes, labels, ordered=target.ordered)])
