"""A span: a pointer and a length, which is how kernels see any contiguous array.

It compiles several times faster than a Numba array and has no negative indices. `span[i]`, `span[a:b]` and `len(span)`
work. With NUMBA_BOUNDSCHECK=1 every access is checked, those of whole vectors too.
"""

import operator
from typing import Annotated, Any

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils, config, types
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import NativeValue, intrinsic, lower_builtin, models, register_model, unbox

from .nvvm import scalar_alignment

INDEX = ir.IntType(64)

# Numba has no float16, so its bits travel as an integer type of their own and `load` decodes them.
HALF = types.Integer("half_bits", bitwidth=16, signed=False)


def element_type(dtype: Any) -> Any:
    """Return the Numba type that a span of this NumPy dtype holds."""
    dtype = np.dtype(dtype)
    return HALF if dtype == np.float16 else types.uint8 if dtype.kind == "b" else numba.from_dtype(dtype)


class Span(types.Type):
    def __init__(self, element: Any) -> None:
        self.element = element
        super().__init__(f"span_of_{element}")


Bytes = Annotated[Any, Span(types.uint8)]  # Takes an array of any dtype; `view` gives it one.
F32s = Annotated[Any, Span(types.float32)]
F64s = Annotated[Any, Span(types.float64)]
I32s = Annotated[Any, Span(types.int32)]
I64s = Annotated[Any, Span(types.int64)]


@register_model(Span)
class _SpanModel(models.StructModel):
    def __init__(self, manager: Any, span: Span) -> None:
        super().__init__(manager, span, [("start", types.CPointer(span.element)), ("length", types.int64)])


def _make(context: Any, builder: Any, span: Span, start: Any, length: Any) -> Any:
    value = context.get_value_type(span)(ir.Undefined)
    value = builder.insert_value(value, builder.bitcast(start, value.type.elements[0]), 0)
    return builder.insert_value(value, length, 1)


@unbox(Span)
def _unbox(span: Span, array: Any, unboxing: Any) -> Any:
    builder, python = unboxing.builder, unboxing.pyapi
    item_size = INDEX(span.element.bitwidth // 8)
    buffer = python.alloca_buffer()
    get_buffer = ir.FunctionType(cgutils.int32_t, [python.pyobj, buffer.type, cgutils.int32_t])
    contiguous = cgutils.int32_t(0)
    status = builder.call(python._get_function(get_buffer, name="PyObject_GetBuffer"), [array, buffer, contiguous])
    fields = builder.bitcast(buffer, INDEX.as_pointer())  # Py_buffer starts: address, owner, bytes, item size.
    address, size, given_size = (builder.load(builder.gep(fields, [INDEX(field)])) for field in (0, 2, 3))
    with builder.if_then(cgutils.is_null(builder, status)):
        python.release_buffer(buffer)  # The caller's reference keeps the array alive.
        if span.element != types.uint8:
            with cgutils.if_unlikely(builder, builder.icmp_signed("!=", given_size, item_size)):
                python.err_set_string("PyExc_TypeError", f"a kernel expected an array of {span.element}")
    start = builder.inttoptr(address, cgutils.voidptr_t)
    value = _make(unboxing.context, builder, span, start, builder.udiv(size, item_size))
    return NativeValue(value, is_error=python.c_api_error())


def pointer(context: Any, builder: Any, span: Any, at: Any, count: Any) -> Any:
    """Emit the address of `span[at]`, where `count` elements are about to be touched."""
    if config.BOUNDSCHECK:
        past_end = builder.icmp_signed(">", builder.add(at, count), builder.extract_value(span, 1))
        outside = builder.or_(builder.icmp_signed("<", at, INDEX(0)), past_end)
        with cgutils.if_unlikely(builder, builder.and_(outside, builder.icmp_signed(">", count, INDEX(0)))):
            context.call_conv.return_user_exc(builder, IndexError, ("a kernel went outside its array",))
    return builder.gep(builder.extract_value(span, 0), [at])


@infer_global(len)
class _Length(AbstractTemplate):
    def generic(self, given: Any, keywords: Any) -> Any:
        return types.int64(*given) if isinstance(given[0], Span) else None


@infer_global(operator.getitem)
class _Get(AbstractTemplate):
    def generic(self, given: Any, keywords: Any) -> Any:
        span, index = given
        if not isinstance(span, Span):
            return None
        return span(span, index) if index == types.slice2_type else span.element(span, types.int64)


@infer_global(operator.setitem)
class _Set(AbstractTemplate):
    def generic(self, given: Any, keywords: Any) -> Any:
        span = given[0]
        return types.none(span, types.int64, span.element) if isinstance(span, Span) else None


@lower_builtin(len, Span)
def _length(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    return builder.extract_value(values[0], 1)


@lower_builtin(operator.getitem, Span, types.int64)
def _get(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    address = pointer(context, builder, values[0], values[1], INDEX(1))
    return builder.load(address, align=scalar_alignment(builder, context.get_value_type(signature.return_type)))


@lower_builtin(operator.setitem, Span, types.int64, types.Any)
def _set(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    builder.store(
        values[2],
        pointer(context, builder, values[0], values[1], INDEX(1)),
        align=scalar_alignment(builder, values[2].type),
    )
    return context.get_dummy_value()


@lower_builtin(operator.getitem, Span, types.SliceType)
def _slice(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    span, bounds = values
    first, stop = builder.extract_value(bounds, 0), builder.extract_value(bounds, 1)
    is_open = builder.icmp_signed("==", stop, INDEX(2**63 - 1))
    length = builder.sub(builder.select(is_open, builder.extract_value(span, 1), stop), first)
    return _make(context, builder, signature.return_type, pointer(context, builder, span, first, length), length)


@intrinsic
def view(typing_context: Any, span: Any, element: Any) -> Any:
    """See the same bytes as another element type."""
    result = Span(element.instance_type)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        size = builder.mul(builder.extract_value(values[0], 1), INDEX(span.element.bitwidth // 8))
        length = builder.udiv(size, INDEX(result.element.bitwidth // 8))
        return _make(context, builder, result, builder.extract_value(values[0], 0), length)

    return result(span, element), emit


@intrinsic(prefer_literal=True)
def stack(typing_context: Any, element: Any, length: Any) -> Any:
    """Reserve an uninitialised span of constant length. Only in a kernel: a helper's stack ends with it."""
    result = Span(element.instance_type)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        with builder.goto_entry_block():
            start = builder.alloca(context.get_value_type(result.element), length.literal_value)
        start.align = 64
        return _make(context, builder, result, start, INDEX(length.literal_value))

    return result(element, length), emit


@intrinsic
def as_array(typing_context: Any, span: Any, element: Any) -> Any:
    """See a span as the read-only array that a user's function expects."""
    result = types.Array(element.instance_type, 1, "C", readonly=True)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        array, size = context.make_array(result)(context, builder), INDEX(span.element.bitwidth // 8)
        start, length = (builder.extract_value(values[0], field) for field in (0, 1))
        context.populate_array(array, data=start, shape=[length], strides=[size], itemsize=size, meminfo=None)
        return array._getvalue()

    return result(span, element), emit
