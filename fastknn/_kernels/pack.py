"""Packing rows for a screen: each is centred, scaled, rounded to a level, and told how far that moved it.

docs/exactness.md proves the bounds that these numbers give.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numba import float32, int32

from .._runtime.compiler import inline, invoke, variants
from .._runtime.cpu import LANES
from .exact import Rows
from .simd import (
    F32,
    I32,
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
_INT16_LENGTH = 46000  # Two rows of codes no longer than this have a product that fits 32 bits.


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
    offset: I32s  # Cancels the bias of the other side's codes.


class Packer(NamedTuple):
    rows: Rows
    frame: Frame
    stage: int
    staged: Bytes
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


@variants
def packer(level: np.dtype, precision: np.dtype) -> Any:
    Real, Reals, coded = element_type(precision), vector_type(precision), level.kind == "i"
    Word = int32 if coded else element_type(level)
    per_word, code_bits = codes_per_word(level), 8 * min(level.itemsize, 2)
    largest_code, code_mask = 2 ** (code_bits - 1) - 1, 2**code_bits - 1

    def pack(job: Packer, chosen: I32s, first: int, stop: int, out: Strips, bias: int, other_bias: int) -> int:
        """Fill `out` from rows `first:stop`, as `stage` counts them, and return how many are wild."""
        frame, staged = job.frame, view(job.staged, Real)
        width, wild_rows = len(frame.centre), 0
        for start in range(0, len(out.error), LANES):
            invoke(job.stage, job.rows, chosen, first + start, stop, job.staged, job.spare)
            words = view(out.words, Word)[start * out.depth : (start + LANES) * out.depth]
            squares = largest = splat(Reals, 0.0)
            for column in range(width):
                value = (load(Reals, staged, column * LANES) - frame.centre[column]) * frame.scale[column]
                store(staged, column * LANES, value)
                squares = fma(value, value, squares)
                largest = maximum(largest, abs(value))
            length = sqrt(squares)
            tame = length < WILD
            error = length * frame.rounding
            step, norm = splat(F32, 1.0), splat(F32, 0.0)
            if coded:
                needed = maximum(largest * (1.0 / largest_code), length * (1.0 / (_INT16_LENGTH - math.sqrt(width))))
                step = convert(select(tame, maximum(needed, FLOOR), FLOOR), float32)
                exact_step = convert(step, Real)
                inverse = 1.0 / exact_step
                residuals, code_squares, code_sum = splat(Reals, 0.0), splat(I32, 0), splat(I32, 0)
                for word_number in range(out.depth):
                    word = splat(I32, 0)
                    for place in range(per_word):
                        column = word_number * per_word + place
                        if column < width:
                            value = select(tame, load(Reals, staged, column * LANES), 0.0)
                            rounded = rint(value * inverse)
                            residual = fma(-rounded, exact_step, value)
                            residuals = fma(residual, residual, residuals)
                            code = convert(rounded, int32)
                            code_squares += code * code
                            code_sum += code
                            word |= (code & code_mask) << (place * code_bits)
                    store(words, word_number * LANES, word ^ (bias * 0x01010101))
                error += sqrt(residuals)
                norm = convert(code_squares, float32) * step * step * (1.0 - CODE_ROUNDING)
                store(out.offset, start, code_sum * -other_bias)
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
