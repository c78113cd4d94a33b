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
from numba.core import event
from numba.extending import intrinsic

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


def _caller(returns: types.Type) -> Any:
    def typed(typing: Any, address: types.Type, arguments: types.BaseTuple) -> Any:
        def emit(context: Any, builder: ir.IRBuilder, signature: Any, values: list) -> ir.Value:
            passed = []
            for place, kind in enumerate(arguments):
                value = builder.extract_value(values[1], place)
                if isinstance(kind, types.Array):
                    passed.append(context.make_array(kind)(context, builder, value).data)
                else:
                    wide = types.float64 if isinstance(kind, types.Float) else types.int64
                    passed.append(context.cast(builder, value, kind, wide))
            shape = ir.FunctionType(context.get_value_type(returns), [x.type for x in passed])
            return builder.call(builder.inttoptr(values[0], shape.as_pointer()), passed)

        return returns(types.int64, arguments), emit

    return intrinsic(typed)


# Call the routine at an address with a tuple of numbers and arrays.
call_float: Any = _caller(types.float64)
call_int: Any = _caller(types.int64)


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
