"""The one table of what each instruction set offers."""

import os
import platform
from functools import cache
from typing import NamedTuple

import llvmlite.binding as llvm


class Isa(NamedTuple):
    name: str
    machine: str  # "x86_64", "aarch64", or "" for any
    features: tuple[str, ...]  # LLVM's names of what the processor must have
    vector_bytes: int
    registers: int
    # How bytes are multiplied: "quads" adds four products into 32 bits, and "pairs" two into 16.
    products: str
    # LLVM's intrinsics for that, and for sums of absolute differences. "" is plain vector code.
    multiply: str = ""
    differences: str = ""
    signed_rows: bool = False  # `multiply` takes two signed bytes, not an unsigned and a signed

    @property
    def floats(self) -> int:
        return self.vector_bytes // 4

    @property
    def doubles(self) -> int:
        return self.vector_bytes // 8


_AVX2 = ("avx2", "fma", "f16c", "bmi", "bmi2")

# Fastest first.
ISAS = (
    Isa(
        "avx512-vnni",
        "x86_64",
        (*_AVX2, "avx512f", "avx512bw", "avx512dq", "avx512vl", "avx512vnni"),
        vector_bytes=64,
        registers=32,
        products="quads",
        multiply="llvm.x86.avx512.vpdpbusd.512",
        differences="llvm.x86.avx512.psad.bw.512",
    ),
    Isa(
        "avx-vnni",
        "x86_64",
        (*_AVX2, "avxvnni"),
        vector_bytes=32,
        registers=16,
        products="quads",
        multiply="llvm.x86.avx512.vpdpbusd.256",
        differences="llvm.x86.avx2.psad.bw",
    ),
    Isa(
        "avx2",
        "x86_64",
        _AVX2,
        vector_bytes=32,
        registers=16,
        products="pairs",
        multiply="llvm.x86.avx2.pmadd.ub.sw",
        differences="llvm.x86.avx2.psad.bw",
    ),
    Isa(
        "neon-dot",
        "aarch64",
        ("neon", "dotprod"),
        vector_bytes=16,
        registers=32,
        products="quads",
        multiply="llvm.aarch64.neon.sdot.v4i32.v16i8",
        signed_rows=True,
    ),
    Isa("portable", "", (), vector_bytes=16, registers=16, products="pairs"),
)


def host_machine() -> str:
    name = platform.machine().lower()
    return {"amd64": "x86_64", "arm64": "aarch64"}.get(name, name)


@cache
def host_features() -> frozenset[str]:
    if host_machine() == "aarch64":  # where LLVM reports only some features, and NumPy knows
        from numpy._core._multiarray_umath import __cpu_features__ as present

        return frozenset({"neon", "dotprod"} if present["ASIMDDP"] else {"neon"})
    return frozenset(name for name, there in llvm.get_host_cpu_features().items() if there)


def available() -> list[Isa]:
    """The instruction sets that this processor runs, fastest first."""
    return [
        isa
        for isa in ISAS
        if isa.machine in ("", host_machine()) and host_features().issuperset(isa.features)
    ]


@cache
def current() -> Isa:
    """The fastest instruction set here, or the one that `LOOKALIKE_ISA` names."""
    usable = {isa.name: isa for isa in available()}
    name = os.environ.get("LOOKALIKE_ISA") or next(iter(usable))
    if name not in usable:
        raise ValueError(f"LOOKALIKE_ISA is {name!r}, but this processor runs {', '.join(usable)}")
    return usable[name]
