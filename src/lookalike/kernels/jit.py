"""The one wrapper around Numba, in which the kernels with much control flow are written."""

import ctypes
import hashlib
import math
import os
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils, event
from numba.extending import intrinsic

from lookalike.kernels.vectors import I64, Pointer, Value, building, call_address

# Numba's cache notices edits to a kernel's own file only, so every name carries all the sources.
_SOURCES = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))
_CHECKED = os.environ.get("NUMBA_BOUNDSCHECK", "")
_VERSION = hashlib.sha256(_SOURCES + _CHECKED.encode()).hexdigest()[:12]

# Kernels never allocate, so they need none of the runtime's atomic reference counts.
_OPTIONS = {"nogil": True, "error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}


def jit(function: Callable) -> Any:
    """A kernel that Python calls. It is cached on disk wherever a folder can be written."""
    function.__qualname__ += f"_{_VERSION}"
    kernel = numba.njit(**_OPTIONS)(function)
    with suppress(RuntimeError):
        kernel.enable_caching()
    return kernel


def step(function: Callable) -> Any:
    """A part of a kernel, which only kernels call."""
    return numba.njit(forceinline=True, no_cpython_wrapper=True, **_OPTIONS)(function)


def frozen(array: np.ndarray) -> np.ndarray:
    """A read-only view. Numba compiles again for those, so all that kernels only read is one."""
    view = array.view()
    view.flags.writeable = False
    return view


def address(array: np.ndarray) -> int:
    """`array.ctypes.data`, ten times sooner: in NumPy's ABI it follows the object's header."""
    return ctypes.c_size_t.from_address(id(array) + object.__basicsize__).value


def aligned(make: Callable, shape: tuple[int, ...], dtype: type) -> np.ndarray:
    """`np.empty` or `np.zeros`, starting on a cache line so that no vector load spans two."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    room = make(size + 64, np.uint8)
    return np.ndarray(shape, dtype, room, -address(room) % 64)


def vector_step(body: Callable) -> Any:
    """A part of a kernel that is written in the vector vocabulary.

    It gets arrays as pointers to their first elements, and whole numbers in 64 bits.
    """

    def operand(context: Any, builder: ir.IRBuilder, kind: types.Type, value: ir.Value) -> Any:
        if isinstance(kind, types.Array):
            data = context.make_array(kind)(context, builder, value).data
            untyped = builder.inttoptr(builder.ptrtoint(data, I64), ir.PointerType())
            return Pointer(untyped, context.get_data_type(kind.dtype))
        is_float = isinstance(kind, types.Float)
        return Value(value if is_float else context.cast(builder, value, kind, types.int64))

    def typed(typing: Any, *kinds: types.Type) -> Any:
        def emit(context: Any, builder: ir.IRBuilder, signature: Any, values: list) -> ir.Value:
            given = zip(kinds, cgutils.unpack_tuple(builder, values[0]), strict=True)
            with building(builder):
                result = body(*[operand(context, builder, *one) for one in given])
            return I64(0) if result is None else result.ir

        return types.int64(types.StarArgTuple.from_types(kinds)), emit

    return intrinsic(typed)


call_int = vector_step(call_address)  # the routine at an address, with numbers and arrays


class _Notice(event.Listener):
    """Explains the wait to someone at a terminal, or to whoever set `announce_compiling`."""

    wanted = sys.stderr is not None and sys.stderr.isatty()
    given = False

    def on_start(self, started: event.Event) -> None:
        ours = started.data["dispatcher"].py_func.__module__.startswith("lookalike.")
        if ours and self.wanted and not self.given:
            self.given = True
            print("lookalike: compiling for this processor, just this once...", file=sys.stderr)

    def on_end(self, ended: event.Event) -> None:
        pass


_notice = _Notice()
event.register("numba:compile", _notice)


def announce_compiling() -> None:
    """Say on standard error when kernels are being compiled, terminal or not."""
    _notice.wanted = True
