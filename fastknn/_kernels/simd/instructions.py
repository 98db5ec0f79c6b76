"""The few operations that need a particular instruction. A new instruction set adds its entries here."""

import functools
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic

from ..._runtime.cpu import AVX512, FEATURES, LANES
from . import nvvm
from .span import INDEX, pointer
from .vector import LANE, call, shuffle, spread, suffix, write


class _Dot(NamedTuple):
    """An instruction that adds, to each 32-bit lane, the dot product of the small integers in two such lanes."""

    name: str
    needs: set[str]
    lanes: int
    accumulates: bool = True
    bias: int = 0  # What must be added to the first operand's integers, where it takes them unsigned.
    largest: int = 127  # Of int8 codes.
    halved: bool = False  # Each half of a lane holds a sum of its own, in 16 bits.


def _best(*options: _Dot) -> Any:
    return next((dot for dot in options if dot.needs <= FEATURES and dot.lanes <= LANES), None)


INT8_DOT = _best(
    _Dot("llvm.x86.avx512.vpdpbusd.512", {"avx512vnni"}, 16, bias=128),
    _Dot("llvm.x86.avx512.vpdpbusd.256", {"avxvnni"}, 8, bias=128),
    # These saturate, but 2 * (90 + 90) * 90 fits 16 bits.
    _Dot("llvm.x86.avx512.pmaddubs.w.512", {"avx512bw"}, 16, accumulates=False, bias=90, largest=90, halved=True),
    _Dot("llvm.x86.avx2.pmadd.ub.sw", {"avx2"}, 8, accumulates=False, bias=90, largest=90, halved=True),
    _Dot("llvm.aarch64.neon.sdot.v4i32.v16i8", {"dotprod"}, 4),
)
INT16_DOT = _best(
    _Dot("llvm.x86.avx512.vpdpwssd.512", {"avx512vnni"}, 16),
    _Dot("llvm.x86.avx512.pmaddw.d.512", {"avx512bw"}, 16, accumulates=False),
    _Dot("llvm.x86.avx2.pmadd.wd", {"avx2"}, 8, accumulates=False),
)
INT8_BIAS = INT8_DOT.bias if INT8_DOT else 0


def _dot_product(dot: _Dot, code_bits: int) -> Any:
    def product(typing_context: Any, sums: Any, words: Any, word: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            operands = [*values[:2], spread(context, builder, values[2], word, sums)]
            codes = ir.VectorType(ir.IntType(code_bits), dot.lanes * 32 // code_bits)
            parts = []
            for first in range(0, LANES, dot.lanes):
                total, *factors = (shuffle(builder, each, each, range(first, first + dot.lanes)) for each in operands)
                factors = [builder.bitcast(factor, codes) for factor in factors]
                if dot.accumulates:
                    parts.append(call(builder, dot.name, total.type, total, *factors))
                else:
                    held = ir.VectorType(ir.IntType(16), 2 * dot.lanes) if dot.halved else total.type
                    added = builder.add(builder.bitcast(total, held), call(builder, dot.name, held, *factors))
                    parts.append(builder.bitcast(added, total.type))
            return shuffle(builder, parts[0], parts[-1], range(LANES))

        return sums(sums, words, word), emit

    return intrinsic(product)


dot_int8 = _dot_product(INT8_DOT, 8)
dot_int16 = _dot_product(INT16_DOT, 16)


def _compress_by_mask(context: Any, builder: Any, span: Any, at: Any, part: Any, flags: Any) -> None:
    """Compressing straight to memory is many times slower on Zen 4."""
    mask = builder.bitcast(flags, ir.VectorType(ir.IntType(1), part.type.count))
    packed = call(builder, f"llvm.x86.avx512.mask.compress.{suffix(part.type)}", part.type, part, part, mask)
    write(context, builder, span, at, packed, builder.ctpop(builder.zext(flags, INDEX)))


def _compress_by_lane(context: Any, builder: Any, span: Any, at: Any, part: Any, flags: Any) -> None:
    discard = cgutils.alloca_once(builder, part.type.element)
    for lane in range(part.type.count):
        wanted = builder.trunc(builder.lshr(flags, flags.type(lane)), ir.IntType(1))
        count = builder.zext(wanted, INDEX)
        address = builder.select(wanted, pointer(context, builder, span, at, count), discard)
        builder.store(builder.extract_element(part, LANE(lane)), address)
        at = builder.add(at, count)


@functools.cache
def _compressing_orders(lanes: int) -> np.ndarray:
    """Return, for each set of flags, the eight words of a register with those of the flagged lanes first."""
    unwanted = ~np.arange(2**lanes)[:, np.newaxis] >> (np.arange(8) * lanes // 8) & 1
    return np.argsort(unwanted, kind="stable").astype(np.uint8)


def _compress_by_table(context: Any, builder: Any, span: Any, at: Any, part: Any, flags: Any) -> None:
    words, order_type = ir.VectorType(LANE, 8), ir.VectorType(ir.IntType(8), 8)
    orders = cgutils.create_constant_array(ir.IntType(8), bytearray(_compressing_orders(part.type.count)))
    table = context.insert_unique_const(builder.module, f"orders_of_{part.type.count}", orders)
    entry = builder.gep(builder.bitcast(table, order_type.as_pointer()), [builder.zext(flags, INDEX)])
    order = builder.zext(builder.load(entry, align=1), words)
    packed = builder.bitcast(
        call(builder, "llvm.x86.avx2.permd", words, builder.bitcast(part, words), order), part.type
    )
    fits = builder.icmp_signed("<=", builder.add(at, INDEX(part.type.count)), builder.extract_value(span, 1))
    with builder.if_else(fits, likely=True) as (whole, last):
        with whole:
            write(context, builder, span, at, packed)
        with last:
            write(context, builder, span, at, packed, builder.ctpop(builder.zext(flags, INDEX)))


@intrinsic
def compress(typing_context: Any, span: Any, at: Any, vector: Any, chosen: Any) -> Any:
    """Write the lanes whose bits are set in `chosen` side by side.

    What follows them in the span, up to a whole vector from `at`, may be overwritten.
    """

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        target, place, value, flags = values
        step = min(vector.lanes, 32 * LANES // vector.element.bitwidth)
        by_table = "avx2" in FEATURES and step * vector.element.bitwidth == 256
        compress_part = _compress_by_mask if AVX512 else _compress_by_table if by_table else _compress_by_lane
        for first in range(0, vector.lanes, step):
            part = shuffle(builder, value, value, range(first, first + step))
            part_flags = builder.trunc(builder.lshr(flags, INDEX(first)), ir.IntType(step))
            compress_part(context, builder, target, place, part, part_flags)
            place = builder.add(place, builder.ctpop(builder.zext(part_flags, INDEX)))
        return context.get_dummy_value()

    return (types.none(span, types.int64, vector, types.int64), emit) if span.element == vector.element else None


@intrinsic
def prefetch(typing_context: Any, span: Any, at: Any) -> Any:
    """Start to bring `span[at]` into the cache. It need not exist."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        address = builder.bitcast(pointer(context, builder, values[0], values[1], INDEX(0)), cgutils.voidptr_t)
        if nvvm.on_gpu(builder):
            nvvm.prefetch(builder, address)
        else:
            call(builder, "llvm.prefetch.p0", ir.VoidType(), address, LANE(0), LANE(3), LANE(1))
        return context.get_dummy_value()

    return types.none(span, types.int64), emit
