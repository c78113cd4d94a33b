"""Timings and scores beside the peers. Run one as `python -m benchmarks.NAME`.

The peers' libraries choose their instructions as they load, so that is settled here, before NumPy.
"""

import os

from lookalike.kernels import isa

# An OpenBLAS picks a slow kernel on processors newer than itself, and FAISS ships an old one.
os.environ.pop("OPENBLAS_L2_SIZE", None)
if isa.current().vector_bytes == 64:
    os.environ["OPENBLAS_CORETYPE"] = "SkylakeX"
elif isa.current().vector_bytes == 32:
    os.environ |= {
        "OPENBLAS_CORETYPE": "Haswell",
        "FAISS_SIMD_LEVEL": "AVX2",
        "MKL_ENABLE_INSTRUCTIONS": "AVX2",
        "ATEN_CPU_CAPABILITY": "avx2",
    }
