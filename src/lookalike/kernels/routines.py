"""From a function in the vector vocabulary to machine code.

A routine compiles in a few hundredths of a second, so it is made on first use and not stored.
Python calls it through ctypes, which releases the GIL, and Numba kernels call it by address.
"""

import ctypes
import inspect
import os
import threading
from collections.abc import Callable
from functools import cache, wraps
from typing import Annotated, Any

import llvmlite.binding as llvm
import numpy as np
from llvmlite import ir

from lookalike.kernels.isa import Isa, host_features, host_machine
from lookalike.kernels.jit import address
from lookalike.kernels.vectors import F32, F64, I8, I32, I64, Pointer, Value, building, give

# A routine's signature is its annotations.
Int = Annotated[Value, I64]
Float = Annotated[Value, F64]
Bytes = Annotated[Pointer, I8]
Ints = Annotated[Pointer, I32]
Longs = Annotated[Pointer, I64]
Floats = Annotated[Pointer, F32]
Doubles = Annotated[Pointer, F64]

_C_TYPES: dict[Any, Any] = {Int: ctypes.c_int64, Float: ctypes.c_double}

# A fork waits for a compilation to end, or the child would inherit LLVM half way through one.
_lock = threading.RLock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release
    )


class Routine:
    """One compiled function. Arrays are passed as their addresses, unchecked."""

    def __init__(self, isa: Isa, body: Callable) -> None:
        signature = inspect.signature(body)
        kinds = [parameter.annotation for parameter in signature.parameters.values()]
        with _lock:
            self._engine = llvm.create_mcjit_compiler(*optimised(isa, body))
            self._engine.finalize_object()
            self.address: int = self._engine.get_function_address(body.__name__)
        self._call = ctypes.CFUNCTYPE(
            _C_TYPES.get(signature.return_annotation),
            *[_C_TYPES.get(kind, ctypes.c_void_p) for kind in kinds],
        )(self.address)

    def __call__(self, *arguments: Any) -> Any:
        return self._call(*[address(x) if isinstance(x, np.ndarray) else x for x in arguments])


def routine(describe: Callable[..., Callable]) -> Callable[..., Routine]:
    """Decorate a function that takes (isa, specialisation...) and returns a routine's body."""
    compiled: dict[tuple, Routine] = {}

    @wraps(describe)
    def get(*key: Any) -> Routine:
        # `setdefault` keeps the first of two racing results alive: its address may be in use.
        return compiled.get(key) or compiled.setdefault(key, Routine(key[0], describe(*key)))

    return get


def optimised(isa: Isa, body: Callable) -> tuple[llvm.ModuleRef, llvm.TargetMachine]:
    """A body's optimised module, and the target that turns it into machine code."""
    target = _target(isa)
    module = llvm.parse_assembly(str(_written(body)))
    module.triple, module.data_layout = target.triple, str(target.target_data)
    module.verify()
    options = llvm.create_pipeline_tuning_options(speed_level=1)
    options.loop_unrolling = options.loop_vectorization = options.slp_vectorization = False
    passes = llvm.create_pass_builder(target, options)
    passes.getModulePassManager().run(module, passes)
    return module, target


def _written(body: Callable) -> ir.Module:
    signature = inspect.signature(body)
    kinds = [parameter.annotation for parameter in signature.parameters.values()]
    types = [kind.__metadata__[0] if kind in _C_TYPES else ir.PointerType() for kind in kinds]
    returns = signature.return_annotation
    result = ir.VoidType() if returns is None else returns.__metadata__[0]
    function = ir.Function(ir.Module(), ir.FunctionType(result, types), body.__name__)
    function.attributes.add("nounwind")
    builder = ir.IRBuilder(function.append_basic_block())
    with building(builder):
        value = body(
            *[
                Value(argument) if kind in _C_TYPES else Pointer(argument, kind.__metadata__[0])
                for kind, argument in zip(kinds, function.args, strict=True)
            ]
        )
        builder.ret_void() if value is None else give(value)
    return function.module


@cache
def _start_llvm() -> None:
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()


def _target(isa: Isa) -> llvm.TargetMachine:
    _start_llvm()
    native = isa.machine in ("", host_machine())
    triple = llvm.get_process_triple() if native else f"{isa.machine}-unknown-linux-gnu"
    # Exact scores need a true fused multiply-add; without the instruction it is a slow call.
    features = isa.features or host_features() & {"fma"}
    return llvm.Target.from_triple(triple).create_target_machine(
        features=",".join(f"+{name}" for name in features), opt=2, jit=native
    )
