"""Turning a row into a direction for the tensor cores, a length, and its share of a lower bound."""

import math
from typing import Any, NamedTuple

import numpy as np

from ..._runtime.compiler import inline
from ..._runtime.gpu_compiler import gpu_variants
from ..centres import part_of
from ..exact import Rows, row_fetcher, row_reader
from ..metrics import DEFINITIONS, PARTS, Parts
from ..simd import Bytes, F64s, I64s, element_type, lane_sum, load, load_aligned, splat, store, view

SHARES = 4  # Threads that sum one row.
CODE_LENGTH = 2.0**7  # Keeps small components clear of float16's underflow, and products of its overflow.
_SHORTEST, _LONGEST = 2.0**-60, 2.0**50


class Frame(NamedTuple):
    """A row `x` is seen as `(x - centre) * factors`. Both are padded with zeros to whole parts."""

    centre: F64s
    factors: F64s


class Slack(NamedTuple):
    """The score of rows of lengths a and b is off by at most `cosine * 2ab + square * (a² + b²) + 2 * floor`."""

    gain: float  # Turns a product of codes into minus twice a cosine.
    cosine: float
    square: float
    floor: float
    squared: float  # 1 if a row's squared length counts in a score, else 0.


class Facts(NamedTuple):
    """By row. An offset of -inf marks a wild row, which no bound rules out; NaN marks one that is no answer."""

    offsets: Bytes
    lengths: Bytes


def arithmetic_of(level: np.dtype) -> np.dtype:
    """Return the dtype of a level's facts and bounds."""
    return np.promote_types(level, np.float32)


@inline
def _in_frame(row: Any, frame: Frame, at: int) -> Any:
    return (part_of(row, at) - load_aligned(Parts, frame.centre, at)) * load_aligned(Parts, frame.factors, at)


@gpu_variants
def preparer(name: str, weighted: bool, dtype: np.dtype) -> Any:
    read_row = row_reader(DEFINITIONS[name].prepare, weighted, dtype)

    def prepare(row: int, rows: Rows, out: F64s) -> None:
        read_row(rows, row, out[row * rows.width : (row + 1) * rows.width])

    return prepare


@gpu_variants
def square_adder(dtype: np.dtype) -> Any:
    fetch = row_fetcher(None, False, dtype)

    def add_squares(thread: int, rows: Rows, frame: Frame, squares: F64s) -> None:
        row, total = fetch(rows, thread // SHARES, None), splat(Parts, 0.0)
        for at in range(thread % SHARES * PARTS, rows.width, SHARES * PARTS):
            point = _in_frame(row, frame, at)
            total += point * point
        squares[thread] = lane_sum(total)

    return add_squares


@gpu_variants
def encoder(dtype: np.dtype, level: np.dtype) -> Any:
    fetch, Code, Real = row_fetcher(None, False, dtype), element_type(level), element_type(arithmetic_of(level))

    def encode(
        thread: int, rows: Rows, frame: Frame, slack: Slack, squares: F64s, codes: Bytes, facts: Facts, wild: I64s
    ) -> None:
        """Write one part of one row. Rows past the last are padding."""
        row, part = divmod(thread, len(frame.centre) // PARTS)
        direction, offset, length = splat(Parts, 0.0), np.nan, 0.0
        if row * SHARES < len(squares):
            square = lane_sum(load(Parts, squares, row * SHARES, SHARES))
            if square < _LONGEST * _LONGEST:
                length = max(math.sqrt(square), _SHORTEST)
                offset = (slack.squared - slack.square) * square - slack.floor
                direction = _in_frame(fetch(rows, row, None), frame, part * PARTS) * (CODE_LENGTH / length)
            else:
                offset, wild[0] = -np.inf, 1
        store(view(codes, Code), thread * PARTS, direction)
        if not part:
            view(facts.offsets, Real)[row], view(facts.lengths, Real)[row] = offset, length

    return encode
