"""The one compile policy.

A kernel has one signature, read from its annotations, and is compiled or loaded on first use. Kernels call each other
through the linker, so each is compiled once however many others use it.
"""

import contextlib
import functools
import gc
import inspect
import os
from collections.abc import Callable, Iterator
from typing import Any

import numba
from llvmlite import binding
from numba.core import cgutils, types
from numba.core.compiler import CompileResult
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import cpu_target
from numba.extending import intrinsic

from . import cache

# Kernels allocate nothing, so they go without reference counting.
_OPTIONS = {"error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}
_SCALARS = {int: types.int64, float: types.float64, bool: types.boolean, None: types.none}
_kernels: dict[str, "Kernel"] = {}
_plain: list["Kernel"] = []

if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=global_compiler_lock.acquire,
        after_in_parent=global_compiler_lock.release,
        after_in_child=global_compiler_lock.release,
    )


def numba_type(annotation: Any) -> Any:
    if hasattr(annotation, "__metadata__"):
        return annotation.__metadata__[0]
    if hasattr(annotation, "_fields"):
        return types.NamedTuple([numba_type(field) for field in annotation.__annotations__.values()], annotation)
    return _SCALARS[annotation]


def _emit_call(context: Any, builder: Any, callee: Any, signature: Any, arguments: Any) -> Any:
    status, result = context.call_conv.call_function(builder, callee, signature.return_type, signature.args, arguments)
    with cgutils.if_unlikely(builder, status.is_error):
        context.call_conv.return_status_propagate(builder, status)
    return result


@contextlib.contextmanager
def _without_collections() -> Iterator[None]:
    """The garbage collector would take a tenth of a compilation, mostly to look at what is still in use."""
    collecting = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if collecting:
            gc.enable()


class Kernel:
    """A compiled function that Python and other kernels can call.

    One without a name is built around a user's function: it may allocate, and is never stored.
    """

    def __init__(self, function: Any, name: str | None) -> None:
        self._function = function
        self._name = name
        self._result: Any = None
        annotated = inspect.signature(function)
        arguments = [numba_type(parameter.annotation) for parameter in annotated.parameters.values()]
        self._signature = numba_type(annotated.return_annotation)(*arguments)
        self.address = 0
        if name:
            function.__qualname__ = name  # Variants of one function must not share a symbol.
            _kernels[name] = self

    def __call__(self, *arguments: Any) -> Any:
        return (self._result or self.load()._result).entry_point(*arguments)

    def load(self) -> "Kernel":
        """Make the machine code ready, and `address` valid."""
        if self._result is None:
            with global_compiler_lock:
                if self._result is None:
                    result = self._read() or self._compile()
                    self.address = result.library.get_pointer_to_function(result.fndesc.llvm_func_name)
                    if self._name:
                        binding.add_symbol(self._name, self.address)
                    self._result = result
        return self

    def _read(self) -> Any:
        stored = self._name and cache.read(self._name)
        if not stored:
            return None
        callees, reduced = stored
        for callee in callees:
            _kernels[callee].load()
        return CompileResult._rebuild(cpu_target.target_context, *reduced)

    def _compile(self) -> Any:
        dispatcher = numba.njit(nogil=True, **_OPTIONS | {"_nrt": not self._name})(self._function)
        with _without_collections():
            dispatcher.compile(self._signature)
        (result,) = dispatcher.overloads.values()
        if self._name:
            callees = [callee.name for callee in result.library._final_module.functions if callee.name in _kernels]
            cache.write(self._name, (callees, result._reduce()))
        return result

    @functools.cached_property
    def _numba_type_(self) -> Any:
        def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            self.load()
            function_type = context.call_conv.get_function_type(signature.return_type, signature.args)
            callee = cgutils.get_or_insert_function(builder.module, function_type, self._name)
            return _emit_call(context, builder, callee, signature, arguments)

        class Template(numba.core.typing.templates.ConcreteTemplate):
            key = self
            cases = (self._signature,)

        cpu_target.target_context.insert_func_defn([(emit, self, self._signature.args)])
        return types.Function(Template)


def kernel(function: Any) -> Any:
    """Declare a kernel."""
    _plain.append(Kernel(function, f"{function.__module__}.{function.__name__}"))
    return _plain[-1]


def plain_kernels() -> list[Kernel]:
    """Return the kernels that have no variants."""
    return _plain.copy()


def variants_of(kind: Callable[[Any, str], Any], factory: Callable[..., Any]) -> Callable[..., Any]:
    @functools.cache
    @functools.wraps(factory)
    def variant(*choices: Any) -> Any:
        return kind(factory(*choices), ".".join(map(str, (factory.__module__, factory.__name__, *choices))))

    return variant


def variants(factory: Callable[..., Any]) -> Callable[..., Any]:
    """Declare a family of kernels: `factory` takes names, dtypes and flags, and returns the function to compile."""
    return variants_of(Kernel, factory)


def inline(function: Any) -> Any:
    """Declare a helper that is compiled into each kernel that calls it, for whatever types it is given."""
    return numba.njit(forceinline=True, no_cpython_wrapper=True, **_OPTIONS)(function)


@intrinsic
def invoke(typing_context: Any, address: Any, *arguments: Any) -> Any:
    """Call the kernel at `address`. It returns nothing, and takes its integers as 64 bits."""
    declared = types.none(*(types.int64 if isinstance(given, types.Integer) else given for given in arguments))

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        given = zip(cgutils.unpack_tuple(builder, values[1]), signature.args[1], declared.args, strict=True)
        function_type = context.call_conv.get_function_type(types.none, declared.args)
        callee = builder.inttoptr(values[0], function_type.as_pointer())
        return _emit_call(context, builder, callee, declared, [context.cast(builder, *each) for each in given])

    return types.none(types.int64, types.StarArgTuple.from_types(arguments)), emit
