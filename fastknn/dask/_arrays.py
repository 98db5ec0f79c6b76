"""From any chunking to chunks of whole rows, and what every task on such a chunk shares."""

import itertools
import re
from collections.abc import Callable
from typing import Any

import dask.array as da
import numpy as np

from .. import _inputs
from .._runtime.threads import limit_threads, slices

FAN_IN = 8  # Partial results that one task merges.


def on_one_thread(function: Callable[..., Any], *arguments: Any, **keywords: Any) -> Any:
    """Dask already runs a task on each of a worker's threads, so more would only compete."""
    with limit_threads(1):
        return function(*arguments, **keywords)


def is_distributed(data: Any) -> bool:
    return isinstance(data, da.Array) or hasattr(data, "to_dask_array")


def sized(data: Any) -> da.Array:
    """Return a Dask array whose chunk sizes are known, which may take a pass over it."""
    if hasattr(data, "to_dask_array"):
        return data.to_dask_array(lengths=True)
    if not isinstance(data, da.Array):
        return da.from_array(data, chunks=-1 if data.dtype.hasobject or not data.size else "auto", name=False)
    return data.copy().compute_chunk_sizes() if np.isnan(data.shape).any() else data


def stand_in(array: da.Array) -> np.ndarray:
    """Return an array of the same shape and dtype that takes no memory, for the checks of single-machine input."""
    return np.broadcast_to(np.zeros((), array.dtype), array.shape)


def as_rows(data: Any, name: str, width: int | None = None, names: list[str] | None = None) -> da.Array:
    """Return rows in chunks that are whole and not empty. A `width` and column `names` are those of X, to match."""

    def accepted(rows: Any) -> np.ndarray:
        return _inputs.as_rows(rows, name) if width is None else _inputs.as_matching_rows(rows, name, width, "X", names)

    if is_distributed(data):
        if names and _inputs.column_names(data):
            accepted(data._meta)  # An empty pandas frame with the same columns.
        array = sized(data)
        if array.dtype.hasobject:
            raise TypeError(f"{name} holds Python objects; convert it to numbers with astype")
        like = accepted(stand_in(array))
        array = array.reshape(like.shape).astype(like.dtype)
    else:
        array = sized(accepted(data))
    if array.numblocks[1] > 1:
        array = array.rechunk({0: "auto" if len(array) else -1, 1: -1})
    return cut(array, len(array))


def cut(array: da.Array, most_rows: int) -> da.Array:
    """Drop empty chunks, and split those of more than `most_rows`."""
    sizes = tuple(part.stop - part.start for size in array.chunks[0] for part in slices(size, max(most_rows, 1)))
    return array.rechunk({0: sizes or (0,)})


def beside(rows: da.Array, values: da.Array) -> da.Array:
    """Return one value, or row of values, for each of `rows`, in the same chunks."""
    return values.rechunk((rows.chunks[0], *values.shape[1:]))


def first_rows(array: da.Array) -> list[int]:
    return list(itertools.accumulate(array.chunks[0][:-1], initial=0))


def _check_chunk(chunk: np.ndarray, check: Callable[[np.ndarray], Any], block_info: Any) -> np.ndarray:
    try:
        on_one_thread(check, chunk)
    except ValueError as error:
        first = block_info[0]["array-location"][0][0]
        raise ValueError(re.sub(r"(?<=in row )\d+", lambda row: str(first + int(row[0])), str(error))) from None
    return chunk


def checked(array: da.Array, check: Callable[[np.ndarray], Any]) -> da.Array:
    """Run `check` on each chunk when it is computed. A row that its error names is counted from the array's start."""
    return array.map_blocks(_check_chunk, check, dtype=array.dtype, meta=array._meta)


def finite(array: da.Array, name: str) -> da.Array:
    return checked(array, lambda chunk: _inputs.require_finite(chunk, name)) if array.dtype.kind == "f" else array
