"""Counters that threads share, in spans of int64."""

from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic

from ..._runtime.cpu import FEATURES
from .nvvm import on_gpu
from .span import INDEX, pointer
from .vector import call


@intrinsic
def atomic_read(typing_context: Any, span: Any, at: Any) -> Any:
    """Read a counter, and see all that its last writer did before."""
    return types.int64(span, types.int64), lambda context, builder, _, values: builder.load_atomic(
        pointer(context, builder, values[0], values[1], INDEX(1)), "acquire", 8
    )


def _changing(operation: str) -> Any:
    """Make `f(span, at, operand)`, which changes a counter and returns what it held."""

    def change(typing_context: Any, span: Any, at: Any, operand: Any) -> Any:
        return types.int64(span, types.int64, types.int64), lambda context, builder, _, values: builder.atomic_rmw(
            operation,
            pointer(context, builder, values[0], values[1], INDEX(1)),
            values[2],
            "monotonic" if on_gpu(builder) else "seq_cst",  # On a GPU, the end of a kernel orders memory.
        )

    return intrinsic(change)


atomic_add, atomic_swap = _changing("add"), _changing("xchg")


@intrinsic
def claim(typing_context: Any, span: Any, at: Any, ticket: Any) -> Any:
    """Step a counter on if it still shows `ticket`, and return whether it did."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        address = pointer(context, builder, values[0], values[1], INDEX(1))
        return builder.extract_value(
            builder.cmpxchg(address, values[2], builder.add(values[2], INDEX(1)), "seq_cst"), 1
        )

    return types.boolean(span, types.int64, types.int64), emit


@intrinsic
def relax(typing_context: Any) -> Any:
    """Tell the core that this thread is only waiting."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        if "sse2" in FEATURES:
            call(builder, "llvm.x86.sse2.pause", ir.VoidType())
        return cgutils.true_bit

    return types.boolean(), emit
