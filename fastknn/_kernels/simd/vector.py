"""Vectors in portable LLVM: Python's operators work lane by lane, and a scalar operand stands for every lane."""

import operator
from collections.abc import Callable, Sequence
from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import intrinsic, lower_builtin, models, register_model

from ..._runtime.cpu import AVX512, LANES
from . import nvvm
from .span import HALF, INDEX, element_type, pointer

LANE = ir.IntType(32)


class Vector(types.Type):
    def __init__(self, element: Any, lanes: int) -> None:
        self.element, self.lanes = element, lanes
        super().__init__(f"vector_of_{lanes}_{element}")

    @property
    def floating(self) -> bool:
        return isinstance(self.element, types.Float)


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        lane = manager.lookup(vector.element).get_value_type()
        super().__init__(manager, vector, ir.VectorType(lane, vector.lanes))


def vector_type(dtype: Any, lanes: int = LANES) -> Any:
    """Return the type to name in `load` and `splat`. More lanes than a register holds take several registers."""
    return Vector(element_type(dtype), lanes)


F32, F64, I32, I64 = map(vector_type, ("float32", "float64", "int32", "int64"))


def constant(llvm_type: Any, value: Any) -> Any:
    return llvm_type([value] * llvm_type.count)


def shuffle(builder: Any, first: Any, second: Any, lanes: Sequence[int]) -> Any:
    return builder.shuffle_vector(first, second, ir.VectorType(LANE, len(lanes))(list(lanes)))


def suffix(llvm_type: Any) -> str:
    return f"v{llvm_type.count}{llvm_type.element.intrinsic_name}"


def call(builder: Any, name: str, result: Any, *values: Any) -> Any:
    declared = ir.FunctionType(result, [value.type for value in values])
    return builder.call(cgutils.get_or_insert_function(builder.module, declared, name), values)


def spread(context: Any, builder: Any, value: Any, given: Any, vector: Vector) -> Any:
    """Emit `value` as a vector, repeating it if it is a scalar."""
    if isinstance(given, Vector):
        return value
    blank = context.get_value_type(vector)(ir.Undefined)
    first = builder.insert_element(blank, context.cast(builder, value, given, vector.element), LANE(0))
    return shuffle(builder, first, blank, [0] * vector.lanes)


def _compare(sign: str) -> Callable[..., Any]:
    def emit(builder: Any, vector: Vector, left: Any, right: Any) -> Any:
        if vector.floating:
            return (builder.fcmp_unordered if sign == "!=" else builder.fcmp_ordered)(sign, left, right)
        return (builder.icmp_signed if vector.element.signed else builder.icmp_unsigned)(sign, left, right)

    return emit


def _instruction(for_floats: str, for_integers: str) -> Callable[..., Any]:
    return lambda builder, vector, *values: getattr(builder, for_floats if vector.floating else for_integers)(*values)


def _function(name: str) -> Callable[..., Any]:
    def emit(builder: Any, vector: Vector, *values: Any) -> Any:
        if nvvm.on_gpu(builder):
            return nvvm.function(builder, name, *values)
        return call(builder, f"llvm.{name}.{suffix(values[0].type)}", values[0].type, *values)

    return emit


def _negated(builder: Any, vector: Vector, value: Any) -> Any:
    """NVIDIA's compiler does not know `fneg`."""
    return builder.fsub(constant(value.type, -0.0), value) if vector.floating else builder.neg(value)


def _pick(sign: str) -> Callable[..., Any]:
    return lambda builder, vector, a, b: builder.select(_compare(sign)(builder, vector, a, b), a, b)


def _common(given: Sequence[Any]) -> Any:
    """Return the one vector type among operands that are otherwise scalars."""
    vectors = {each for each in given if not isinstance(each, types.Number | types.Boolean)}
    vector = vectors.pop() if len(vectors) == 1 else None
    return vector if isinstance(vector, Vector) else None


def _lanewise(function: Any, emit: Callable[..., Any], arity: int = 2, compares: bool = False) -> Any:
    class Template(AbstractTemplate):
        key = staticmethod(function)

        def generic(self, given: Any, keywords: Any) -> Any:
            vector = _common(given)
            return vector and (Vector(types.boolean, vector.lanes) if compares else vector)(*given)

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        vector = _common(signature.args)
        operands = (spread(context, builder, *each, vector) for each in zip(values, signature.args, strict=True))
        return emit(builder, vector, *operands)

    infer_global(function, types.Function(Template))
    for first in range(arity):
        scalars, rest = [types.Number] * first, [types.Any] * (arity - first - 1)
        lower_builtin(function, *scalars, Vector, *rest)(lower)
    return function


def _named(emit: Callable[..., Any], arity: int) -> Any:
    return _lanewise(lambda *operands: None, emit, arity)


for _name, _for_floats, _for_integers in [
    ("add", "fadd", "add"),
    ("sub", "fsub", "sub"),
    ("mul", "fmul", "mul"),
    ("truediv", "fdiv", "sdiv"),
    ("and", "and_", "and_"),
    ("or", "or_", "or_"),
    ("xor", "xor", "xor"),
    ("lshift", "shl", "shl"),
    ("rshift", "ashr", "ashr"),
]:
    for _spelling in (f"__{_name}__", f"__i{_name}__"):
        _lanewise(getattr(operator, _spelling), _instruction(_for_floats, _for_integers))
for _name, _sign in {"lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "==", "ne": "!="}.items():
    _lanewise(getattr(operator, _name), _compare(_sign), compares=True)
_lanewise(operator.neg, _negated, arity=1)
_lanewise(operator.invert, lambda builder, vector, value: builder.xor(value, constant(value.type, -1)), arity=1)
_lanewise(abs, _function("fabs"), arity=1)

minimum = _named(_pick("<"), 2)  # With a NaN, both give the second operand.
maximum = _named(_pick(">"), 2)
fma = _named(_function("fmuladd"), 3)  # Rounds twice where the CPU cannot fuse.
exact_fma = _named(_function("fma"), 3)  # Rounds once, there by a slow library call.
sqrt = _named(_function("sqrt"), 1)
rint = _named(_function("rint"), 1)


def _across_lanes(combine: Callable[..., Any]) -> Any:
    """Make a reduction that folds halves together, so that its order is the same on every CPU."""

    def reduce(typing_context: Any, vector: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            (value,) = values
            while half := value.type.count // 2:
                halves = (shuffle(builder, value, value, range(first, first + half)) for first in (0, half))
                value = combine(builder, vector, *halves)
            return builder.extract_element(value, LANE(0))

        return vector.element(vector), emit

    return intrinsic(reduce)


lane_sum = _across_lanes(_instruction("fadd", "add"))
lane_min = _across_lanes(_pick("<"))
lane_max = _across_lanes(_pick(">"))


@intrinsic
def splat(typing_context: Any, kind: Any, scalar: Any) -> Any:
    """Repeat a scalar in every lane."""
    vector = kind.instance_type
    return vector(kind, scalar), lambda context, builder, _, values: spread(context, builder, values[1], scalar, vector)


@intrinsic
def lane_numbers(typing_context: Any, kind: Any) -> Any:
    """Return 0, 1, 2 and so on."""
    vector = kind.instance_type
    return vector(kind), lambda context, *_: context.get_value_type(vector)(list(range(vector.lanes)))


@intrinsic
def select(typing_context: Any, mask: Any, chosen: Any, otherwise: Any) -> Any:
    """Take `chosen` where the mask is set. Two scalars give float64 lanes."""
    vector = _common([chosen, otherwise]) or Vector(types.float64, mask.lanes)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        options = (spread(context, builder, values[at], signature.args[at], vector) for at in (1, 2))
        return builder.select(values[0], *options)

    return vector(mask, chosen, otherwise), emit


def _decode_half(builder: Any, value: Any) -> Any:
    """Emit float32 from the bits of float16. LLVM's own conversion needs a library call on some targets."""
    words, floats = ir.VectorType(LANE, value.type.count), ir.VectorType(ir.FloatType(), value.type.count)
    value = builder.zext(value, words)
    magnitude = builder.and_(value, constant(words, 0x7FFF))
    special = builder.icmp_signed(">=", magnitude, constant(words, 0x7C00))
    bias = builder.select(special, constant(words, 224 << 23), constant(words, 112 << 23))
    normal = builder.add(builder.shl(magnitude, constant(words, 13)), bias)
    subnormal = builder.bitcast(builder.fmul(builder.sitofp(magnitude, floats), constant(floats, 2.0**-24)), words)
    unsigned = builder.select(builder.icmp_signed("<", magnitude, constant(words, 0x400)), subnormal, normal)
    return builder.bitcast(
        builder.or_(unsigned, builder.shl(builder.xor(value, magnitude), constant(words, 16))), floats
    )


def converted(context: Any, builder: Any, value: Any, source: Any, target: Any) -> Any:
    """Emit each lane's value as another element type."""
    if source == target:
        return value
    if source == HALF:
        decode = nvvm.decode_half if nvvm.on_gpu(builder) else _decode_half
        return converted(context, builder, decode(builder, value), types.float32, target)
    if target == HALF:  # Only the GPU's screen writes float16.
        return nvvm.encode_half(builder, converted(context, builder, value, source, types.float32))
    result = ir.VectorType(context.get_value_type(target), value.type.count)
    widens = target.bitwidth > source.bitwidth
    if isinstance(source, types.Float):
        if isinstance(target, types.Float):
            return (builder.fpext if widens else builder.fptrunc)(value, result)
        return builder.fptosi(value, result)
    if isinstance(target, types.Float):
        return (builder.sitofp if source.signed else builder.uitofp)(value, result)
    return ((builder.sext if source.signed else builder.zext) if widens else builder.trunc)(value, result)


@intrinsic
def convert(typing_context: Any, vector: Any, element: Any) -> Any:
    """Convert each lane's value."""
    target = element.instance_type
    return Vector(target, vector.lanes)(vector, element), lambda context, builder, _, values: converted(
        context, builder, values[0], vector.element, target
    )


@intrinsic
def reinterpret(typing_context: Any, value: Any, element: Any) -> Any:
    """See the bits of a vector or a scalar as another type of the same size."""
    result = Vector(element.instance_type, value.lanes) if isinstance(value, Vector) else element.instance_type
    return result(value, element), lambda context, builder, _, values: builder.bitcast(
        values[0], context.get_value_type(result)
    )


@intrinsic
def bits(typing_context: Any, mask: Any) -> Any:
    """Return a comparison's result as an integer, with lane 0 in the lowest bit."""
    return types.int64(mask), lambda context, builder, _, values: builder.zext(
        builder.bitcast(values[0], ir.IntType(mask.lanes)), INDEX
    )


@intrinsic
def popcount(typing_context: Any, value: Any) -> Any:
    """Count the set bits of an integer."""
    return types.int64(types.int64), lambda context, builder, _, values: builder.ctpop(values[0])


@intrinsic
def lowest_bit(typing_context: Any, value: Any) -> Any:
    """Return the position of the lowest set bit of an integer that is not zero."""
    return types.int64(types.int64), lambda context, builder, _, values: builder.cttz(values[0], cgutils.true_bit)


def _first_lanes(builder: Any, count: Any, stored: Any) -> tuple[Any, Any]:
    """Emit `count`, which is not negative, cut to a vector's lanes, and the mask of that many lanes."""
    lanes = stored.count
    count = builder.select(builder.icmp_signed("<", count, INDEX(lanes)), count, INDEX(lanes))
    if AVX512:
        mask = builder.trunc(builder.sub(builder.shl(INDEX(1), count), INDEX(1)), ir.IntType(lanes))
        return count, builder.bitcast(mask, ir.VectorType(ir.IntType(1), lanes))
    numbers = ir.VectorType(INDEX if stored.element in (INDEX, ir.DoubleType()) else LANE, lanes)
    limit = builder.insert_element(numbers(None), builder.trunc(count, numbers.element), LANE(0))
    return count, builder.icmp_signed("<", numbers(list(range(lanes))), shuffle(builder, limit, limit, [0] * lanes))


def read(context: Any, builder: Any, vector: Vector, source: Any, span: Any, at: Any, count: Any = None) -> Any:
    """Emit a load from a span of `source`, converted to `vector`."""
    stored = ir.VectorType(context.get_value_type(source), vector.lanes)
    if nvvm.on_gpu(builder):
        value = nvvm.read(builder, pointer(context, builder, span, at, INDEX(1)), stored, count)
        return converted(context, builder, value, source, vector.element)
    count, mask = (INDEX(vector.lanes), None) if count is None else _first_lanes(builder, count, stored)
    address = builder.bitcast(pointer(context, builder, span, at, count), stored.as_pointer())
    if mask is None:
        value = builder.load(address, align=1)
    else:
        value = call(builder, f"llvm.masked.load.{suffix(stored)}.p0", stored, address, LANE(1), mask, stored(None))
    return converted(context, builder, value, source, vector.element)


def write(context: Any, builder: Any, span: Any, at: Any, value: Any, count: Any = None) -> None:
    """Emit a store."""
    if nvvm.on_gpu(builder):
        nvvm.write(builder, pointer(context, builder, span, at, INDEX(1)), value, count)
        return
    lanes = INDEX(value.type.count)
    count, mask = (lanes, None) if count is None else _first_lanes(builder, count, value.type)
    address = builder.bitcast(pointer(context, builder, span, at, count), value.type.as_pointer())
    if mask is None:
        builder.store(value, address, align=1)
        return
    # Without AVX-512 a masked store is slow, and takes some forty operations on Zen 3.
    is_whole = cgutils.false_bit if AVX512 else builder.icmp_signed("==", count, lanes)
    with builder.if_else(is_whole) as (whole, part):
        with whole:
            builder.store(value, address, align=1)
        with part:
            call(builder, f"llvm.masked.store.{suffix(value.type)}.p0", ir.VoidType(), value, address, LANE(1), mask)


def optional_count(count: Any) -> Any:
    """Return the type to declare for a count that the caller may leave out."""
    return types.int64 if isinstance(count, types.Integer) else types.none


@intrinsic
def load(typing_context: Any, kind: Any, span: Any, at: Any, count: Any = None) -> Any:
    """Read and convert a vector; with `count`, at most that many lanes, and zeros. A span of None reads as ones."""
    vector, count = kind.instance_type, optional_count(count)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        if span == types.none:
            return constant(context.get_value_type(vector), 1)
        return read(context, builder, vector, span.element, *values[1 : 3 if count == types.none else 4])

    return vector(kind, span, types.int64, count), emit


@intrinsic
def load_aligned(typing_context: Any, kind: Any, span: Any, at: Any) -> Any:
    """Read and convert a vector whose address is a multiple of its size, or of 16 bytes. It saves a GPU the test."""
    vector = kind.instance_type

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        stored = ir.VectorType(context.get_value_type(span.element), vector.lanes)
        address = builder.bitcast(
            pointer(context, builder, values[1], values[2], INDEX(vector.lanes)), stored.as_pointer()
        )
        value = builder.load(address, align=min(vector.lanes * span.element.bitwidth // 8, nvvm.WIDEST_LOAD))
        return converted(context, builder, value, span.element, vector.element)

    return vector(kind, span, types.int64), emit


@intrinsic
def store(typing_context: Any, span: Any, at: Any, vector: Any, count: Any = None) -> Any:
    """Convert and write a vector; with `count`, at most that many lanes."""
    count = optional_count(count)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        value = converted(context, builder, values[2], vector.element, span.element)
        write(context, builder, values[0], values[1], value, None if count == types.none else values[3])
        return context.get_dummy_value()

    return types.none(span, types.int64, vector, count), emit
