"""Arrow's columns, whether they stand in a pyarrow table or in a pandas frame.

All cells here are chunked arrays.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from skpsdd.data.typed.cells import Dtype, as_objects


def describe(cells: Any) -> tuple[Any, Dtype]:
    """The cells, decoded if they are a dictionary, and how to write them again."""
    import pyarrow as pa

    native = cells.type
    # Arrow cannot parse the names of all its types, but it reads a schema back.
    dtype = Dtype(str(native), {"arrow": pa.schema([("", native)]).serialize().to_pybytes().hex()})
    if pa.types.is_dictionary(native) and not pa.types.is_nested(_stored(native.value_type)):
        labels = dict.fromkeys(x for chunk in cells.chunks for x in chunk.dictionary.to_pylist())
        declared = [label for label in labels if label is not None]
        dtype = replace(dtype, declared=declared, ordered=native.ordered)
    elif pa.types.is_decimal(native):
        options = {"precision": native.precision, "scale": native.scale}
        dtype = replace(dtype, numbers="float64", options=dtype.options | options)
    elif pa.types.is_integer(native) or pa.types.is_floating(native):
        dtype = replace(dtype, numbers=np.dtype(native.to_pandas_dtype()).name)
        cells = cells.cast(pa.float64(), safe=False)  # A key may be past 2**53.
    return _decoded(cells), dtype


def column(data: np.ndarray, dtype: Dtype) -> Any:
    import pyarrow as pa

    if dtype.decimals is not None:
        data = as_objects(data, dtype)
    return _cast(pa.chunked_array([pa.array(data, from_pandas=True)]), dtype)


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


def _decoded(cells: Any) -> Any:
    import pyarrow as pa

    if not pa.types.is_dictionary(cells.type):
        return cells
    return pa.chunked_array([x.dictionary_decode() for x in cells.chunks], cells.type.value_type)


def _cast(cells: Any, dtype: Dtype) -> Any:
    import pyarrow as pa
    import pyarrow.compute as pc

    if "arrow" in dtype.options:
        target = pa.ipc.read_schema(pa.py_buffer(bytes.fromhex(dtype.options["arrow"]))).types[0]
    else:
        target = pa.type_for_alias(dtype.name)
    if cells.null_count == len(cells):
        cells = pa.chunked_array([pa.nulls(len(cells))])
    if not pa.types.is_dictionary(target):
        return cells.cast(target, safe=False)
    labels = pa.array(dtype.declared, target.value_type)
    codes = pc.index_in(cells.cast(target.value_type), labels).combine_chunks()
    codes = codes.cast(target.index_type)
    return pa.chunked_array([pa.DictionaryArray.from_arrays(codes, labels, ordered=target.ordered)])
