"""Packing rows for a screen: each is centred, scaled, rounded to a level, and told how far that moved it.

docs/exactness.md proves the bounds that these numbers give.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numba import float32, int32, uint8

from .._runtime.compiler import inline, invoke, variants
from .._runtime.cpu import LANES
from .exact import Rows
from .simd import (
    F32,
    I32,
    INT8_DOT,
    Bytes,
    F32s,
    F64s,
    I32s,
    bits,
    convert,
    element_type,
    fma,
    lane_numbers,
    load,
    maximum,
    popcount,
    rint,
    select,
    splat,
    sqrt,
    store,
    vector_type,
    view,
)

FLOOR = 2.0**-60  # No error is less: it covers whatever underflows.
WILD = 2.0**50  # A longer row could overflow a tile, so it is never screened out.
CODE_ROUNDING = 2.0**-20  # What float32 loses in a distance from codes, as a share of the squared lengths.
# Two lists of codes no longer than these have a product that fits 32 bits, and 16.
_WHOLE_LENGTH, _HALF_LENGTH = 46000, 181
HALVED_RUN = 16  # The words that a `halved` dot product sums before its halves are widened.


class Frame(NamedTuple):
    """The coordinates that a screen works in, `(row - centre) * scale`, and what rounding costs there."""

    centre: F64s
    scale: F64s
    slack: float  # The relative error of a sum over the columns.
    rounding: float  # The error of a row's coordinates, as a share of its length.
    floor: float
    products: bool  # Whether the geometry is DOT.


class Strips(NamedTuple):
    """Packed rows: `depth` words each, in strips, and four numbers each."""

    words: Bytes
    depth: int
    step: F32s  # What one unit of a code stands for.
    norm: F32s  # For DOT, at least the row's length; for codes, just under its square; else 0.
    error: F32s  # Infinite for a wild row, NaN for padding.
    offset: I32s  # Cancels the bias of the other side's codes. If `halved`, each later run starts with its own.


class Packer(NamedTuple):
    rows: Rows
    frame: Frame
    stage: int
    staged: Bytes  # With room for three more columns.
    spare: F64s


@inline
def part_of(strips: Strips, first: int, count: int) -> Strips:
    row_bytes, stop = len(strips.words) // len(strips.error), first + count
    words, offset = strips.words[first * row_bytes : stop * row_bytes], strips.offset[first:stop]
    return Strips(
        words, strips.depth, strips.step[first:stop], strips.norm[first:stop], strips.error[first:stop], offset
    )


def codes_per_word(level: np.dtype) -> int:
    return 4 // level.itemsize if level.kind == "i" else 1


def is_halved(level: np.dtype) -> bool:
    return level.itemsize == 1 and INT8_DOT.halved


def depth_of(width: int, level: np.dtype) -> int:
    words = -(-width // codes_per_word(level))
    return words + (words - 1) // HALVED_RUN * is_halved(level)


@inline
def _into_frame(Reals: Any, staged: Any, frame: Frame, column: int) -> Any:
    value = splat(Reals, 0.0)
    if column < len(frame.centre):
        value = (load(Reals, staged, column * LANES) - frame.centre[column]) * frame.scale[column]
    store(staged, column * LANES, value)
    return value


@inline
def _place_strip(Reals: Any, staged: Any, frame: Frame) -> Any:
    """Move a strip into the frame, and fill it with zeros to a multiple of four columns.

    Return each row's length, its largest size, and the greatest length of columns whose `halved` products share a sum.
    """
    squares = largest = longest = splat(Reals, 0.0)
    for first in range(0, len(frame.centre), 4 * HALVED_RUN):
        low = high = splat(Reals, 0.0)
        for at in range(first, min(first + 4 * HALVED_RUN, len(frame.centre)), 4):
            a, b = _into_frame(Reals, staged, frame, at), _into_frame(Reals, staged, frame, at + 1)
            c, d = _into_frame(Reals, staged, frame, at + 2), _into_frame(Reals, staged, frame, at + 3)
            low, high = low + fma(a, a, b * b), high + fma(c, c, d * d)
            largest = maximum(largest, maximum(maximum(abs(a), abs(b)), maximum(abs(c), abs(d))))
        squares, longest = squares + (low + high), maximum(longest, maximum(low, high))
    return sqrt(squares), largest, sqrt(longest)


@variants
def packer(level: np.dtype, precision: np.dtype) -> Any:
    Real, Reals, coded = element_type(precision), vector_type(precision), level.kind == "i"
    Word = int32 if coded else element_type(level)
    per_word, code_bits = codes_per_word(level), 8 * min(level.itemsize, 2)
    largest_code, code_mask = INT8_DOT.largest if level.itemsize == 1 else 2**15 - 1, 2**code_bits - 1
    halved, run = is_halved(level), HALVED_RUN if is_halved(level) else 2**30

    def pack(job: Packer, chosen: I32s, first: int, stop: int, out: Strips, bias: int, other_bias: int) -> int:
        """Fill `out` from rows `first:stop`, as `stage` counts them, and return how many are wild."""
        frame, staged = job.frame, view(job.staged, Real)
        width, wild_rows = len(frame.centre), 0
        for start in range(0, len(out.error), LANES):
            invoke(job.stage, job.rows, chosen, first + start, stop, view(staged[: width * LANES], uint8), job.spare)
            words = view(out.words, Word)[start * out.depth : (start + LANES) * out.depth]
            length, largest, longest_half = _place_strip(Reals, staged, frame)
            tame = length < WILD
            error = length * frame.rounding
            step, norm = splat(F32, 1.0), splat(F32, 0.0)
            if coded:
                if halved:  # Rounding lengthens codes by at most half the root of their number.
                    needed = longest_half * (1.0 / (_HALF_LENGTH - math.sqrt(HALVED_RUN)))
                else:
                    needed = length * (1.0 / (_WHOLE_LENGTH - math.sqrt(width)))
                needed = maximum(needed, largest * (1.0 / largest_code))
                step = convert(select(tame, maximum(needed, FLOOR), FLOOR), float32)
                exact_step = convert(step, Real)
                inverse = 1.0 / exact_step
                residuals, code_squares, column = splat(Reals, 0.0), splat(I32, 0), 0
                for run_start in range(0, out.depth, run + 1):
                    low_sum = high_sum = splat(I32, 0)
                    for word_number in range(run_start, min(run_start + run, out.depth)):
                        word, word_residuals = splat(I32, 0), splat(Reals, 0.0)
                        for place in range(per_word):
                            value = select(tame, load(Reals, staged, column * LANES), 0.0)
                            rounded = rint(value * inverse)
                            residual, code = fma(-rounded, exact_step, value), convert(rounded, int32)
                            word_residuals = fma(residual, residual, word_residuals)
                            code_squares += code * code
                            if halved and place >= 2:
                                high_sum += code
                            else:
                                low_sum += code
                            word |= ((code + bias) & code_mask) << (place * code_bits)
                            column += 1
                        store(words, word_number * LANES, word)
                        residuals += word_residuals
                    offset = low_sum * -other_bias
                    if halved:
                        offset = (offset & 0xFFFF) | (high_sum * -other_bias << 16)
                    if run_start:
                        store(words, (run_start - 1) * LANES, offset)
                    else:
                        store(out.offset, start, offset)
                error += sqrt(residuals)
                norm = convert(code_squares, float32) * step * step * (1.0 - CODE_ROUNDING)
            else:
                for column in range(width):
                    store(words, column * LANES, select(tame, load(Reals, staged, column * LANES), 0.0))
            error = select(tame, (error + frame.floor) * (1.0 + 4.0 * frame.slack), np.inf)
            if frame.products:
                norm = convert(select(tame, length * (1.0 + frame.slack) + error, np.inf), float32)
            present = lane_numbers(I32) < max(stop - first - start, 0)
            store(out.step, start, step)
            store(out.norm, start, norm)
            store(out.error, start, select(present, error, np.nan))
            wild_rows += popcount(bits(present & ~tame))
        return wild_rows

    return pack
