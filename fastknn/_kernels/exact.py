"""The routines that alone decide a distance: `read` a query, then `measure` it against stored rows.

They are the only search code that knows the metric and the dtype. Other kernels call them by address.
"""

import functools
from typing import Any, NamedTuple

import numpy as np
from numba import int64

from .._runtime.compiler import inline, invoke, kernel, variants
from .metrics import DEFINITIONS, PARTS, Parts, unchanged
from .simd import Bytes, F64s, I32s, element_type, load, prefetch, store, view

_ROWS_AHEAD = 4
_BYTES_AHEAD = 1024  # Further into a row, the hardware has noticed the stream.


class Rows(NamedTuple):
    """A C-contiguous array of any dtype, with its metric's parameters."""

    values: Bytes
    width: int
    weights: F64s
    constant: float


@inline
def _given_weights(rows: Rows) -> Any:
    return rows.weights


@inline
def _no_weights(rows: Rows) -> None:
    return None


def weights_getter(weighted: bool) -> Any:
    return _given_weights if weighted else _no_weights


@inline
def widen(values: Any, out: Any) -> None:
    whole = len(values) & -PARTS
    for at in range(0, whole, PARTS):
        store(out, at, load(Parts, values, at))
    rest = len(values) - whole
    if rest:
        store(out, whole, load(Parts, values, whole, rest), rest)


@functools.cache
def row_reader(prepare: Any, weighted: bool, dtype: np.dtype) -> Any:
    """Make the helper that writes one row, widened and prepared, to `out`."""
    element, weights_of, prepare = element_type(dtype), weights_getter(weighted), prepare or unchanged

    @inline
    def read_row(rows: Rows, row: int, out: Any) -> None:
        widen(view(rows.values, element)[row * rows.width : (row + 1) * rows.width], out)
        prepare(out, weights_of(rows))

    return read_row


@variants
def reader(name: str, weighted: bool, dtype: np.dtype) -> Any:
    read_row = row_reader(DEFINITIONS[name].prepare_query or DEFINITIONS[name].prepare, weighted, dtype)

    def read(rows: Rows, row: int, out: F64s) -> None:
        read_row(rows, row, out)

    return read


@kernel
def read_all(rows: Rows, read: int, out: F64s) -> None:
    for row in range(len(out) // rows.width):
        invoke(read, rows, row, out[row * rows.width : (row + 1) * rows.width])


@functools.cache
def row_fetcher(prepare: Any, weighted: bool, dtype: np.dtype) -> Any:
    """Make the helper that returns a row as a definition takes it: in place, or prepared in `spare`."""
    element, read_row = element_type(dtype), row_reader(prepare, weighted, dtype)

    @inline
    def stored_row(rows: Rows, row: int, spare: Any) -> Any:
        return view(rows.values, element)[row * rows.width : (row + 1) * rows.width]

    @inline
    def prepared_row(rows: Rows, row: int, spare: Any) -> Any:
        read_row(rows, row, spare)
        return spare

    return prepared_row if prepare else stored_row


@variants
def measurer(name: str, weighted: bool, dtype: np.dtype | None) -> Any:
    """A `dtype` of None stands for rows that come from `read_all`."""
    prepare, dtype = (None, np.dtype(np.float64)) if dtype is None else (DEFINITIONS[name].prepare, dtype)
    distance, fetch = DEFINITIONS[name].distance, row_fetcher(prepare, weighted, dtype)
    weights_of, item_size = weights_getter(weighted), dtype.itemsize

    def measure(query: F64s, rows: Rows, chosen: I32s, first: int, out: F64s, spare: F64s) -> None:
        """Fill `out` with the distances to the `chosen` rows or, if none are, to those from `first` on."""
        row_bytes = rows.width * item_size
        ahead = _ROWS_AHEAD if row_bytes > 64 else len(chosen)
        for at in range(min(ahead, len(chosen))):
            prefetch(rows.values, chosen[at] * row_bytes)
        for at in range(len(out)):
            if at + ahead < len(chosen):
                for byte in range(0, min(row_bytes, _BYTES_AHEAD), 64):
                    prefetch(rows.values, chosen[at + ahead] * row_bytes + byte)
            row = int64(chosen[at]) if len(chosen) else first + at
            out[at] = distance(query, fetch(rows, row, spare), weights_of(rows), rows.constant)

    return measure
