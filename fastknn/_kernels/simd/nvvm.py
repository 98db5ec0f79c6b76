"""What NVIDIA's compiler needs spelt out: it has no vector functions, no masks and no unaligned loads."""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba.core import cgutils

WIDEST_LOAD = 16
_LANE, _WORD = ir.IntType(32), ir.IntType(64)


def on_gpu(builder: Any) -> bool:
    return builder.module.triple.startswith("nvptx")


def _size(element: Any) -> int:
    return element.width // 8 if isinstance(element, ir.IntType) else 8 if element == ir.DoubleType() else 4


def scalar_alignment(builder: Any, element: Any) -> int:
    return _size(element) if on_gpu(builder) else 1


def _by_lane(builder: Any, element: Any, emit: Callable[..., Any], *vectors: Any) -> Any:
    result = ir.VectorType(element, vectors[0].type.count)(ir.Undefined)
    for lane in map(_LANE, range(vectors[0].type.count)):
        result = builder.insert_element(result, emit(*(builder.extract_element(v, lane) for v in vectors)), lane)
    return result


def function(builder: Any, name: str, *vectors: Any) -> Any:
    """Emit one of LLVM's functions of floats."""
    real, lanes = vectors[0].type.element, vectors[0].type.count
    if name == "fabs":
        words = ir.VectorType(ir.IntType(8 * _size(real)), lanes)
        magnitude = words([2 ** (words.element.width - 1) - 1] * lanes)
        return builder.bitcast(builder.and_(builder.bitcast(vectors[0], words), magnitude), vectors[0].type)
    symbol = f"llvm.{'fma' if name == 'fmuladd' else name}.{real.intrinsic_name}"
    callee = cgutils.get_or_insert_function(builder.module, ir.FunctionType(real, [real] * len(vectors)), symbol)
    return _by_lane(builder, real, lambda *lane: builder.call(callee, lane), *vectors)


def _conversion(instruction: str, registers: str, target: Any) -> Callable[..., Any]:
    def emit(builder: Any, vector: Any) -> Any:
        code = ir.InlineAsm(ir.FunctionType(target, [vector.type.element]), f"{instruction} $0, $1;", registers)
        return _by_lane(builder, target, lambda lane: builder.call(code, [lane]), vector)

    return emit


decode_half = _conversion("cvt.f32.f16", "=f,h", ir.FloatType())
encode_half = _conversion("cvt.rn.f16.f32", "=h,f", ir.IntType(16))


def prefetch(builder: Any, address: Any) -> None:
    code = ir.InlineAsm(ir.FunctionType(ir.VoidType(), [address.type]), "prefetch.L2 [$0];", "l", side_effect=True)
    builder.call(code, [address])


def _by_alignment(builder: Any, start: Any, stored: Any, access: Callable[..., None]) -> None:
    """Emit a wide access where the address allows one, and one for each lane elsewhere."""
    size = _size(stored.element)
    widest, address = min(size * stored.count, WIDEST_LOAD), builder.bitcast(start, stored.as_pointer())
    misalignment = builder.and_(builder.ptrtoint(start, _WORD), _WORD(widest - 1))
    with builder.if_else(cgutils.is_null(builder, misalignment)) as (aligned, unaligned):
        with aligned:
            access(address, widest)
        with unaligned:
            for lane in range(stored.count):
                access(builder.gep(start, [_WORD(lane)]), size, lane)


def read(builder: Any, start: Any, stored: Any, count: Any) -> Any:
    """Emit a load of a whole vector or, with a positive `count`, of that many lanes and zeros."""
    if count is None:
        held = cgutils.alloca_once(builder, stored)

        def load(address: Any, alignment: int, lane: int | None = None) -> None:
            value = builder.load(address, align=alignment)
            builder.store(
                value if lane is None else builder.insert_element(builder.load(held), value, _LANE(lane)), held
            )

        _by_alignment(builder, start, stored, load)
        return builder.load(held)

    def load_lane(lane: Any) -> Any:
        present = builder.icmp_signed("<", lane, count)
        value = builder.load(builder.gep(start, [builder.select(present, lane, _WORD(0))]))
        return builder.select(present, value, stored.element(0))

    return _by_lane(builder, stored.element, load_lane, ir.VectorType(_WORD, stored.count)(list(range(stored.count))))


def write(builder: Any, start: Any, vector: Any, count: Any) -> None:
    """Emit a store of a whole vector, or of `count` lanes."""

    def store(address: Any, alignment: int, lane: int | None = None) -> None:
        builder.store(
            vector if lane is None else builder.extract_element(vector, _LANE(lane)), address, align=alignment
        )

    if count is None:
        _by_alignment(builder, start, vector.type, store)
        return
    for lane in range(vector.type.count):
        with builder.if_then(builder.icmp_signed("<", _WORD(lane), count)):
            store(builder.gep(start, [_WORD(lane)]), _size(vector.type.element), lane)
