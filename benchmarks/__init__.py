"""Timings and scores beside the peers. Run one as `python -m benchmarks.NAME`.

The peers' libraries choose their instructions as they load, so that is settled here, before NumPy.
"""

import os
import sys

from lookalike.kernels import isa

# By bytes in a vector. Left alone, an OpenBLAS picks a slow kernel on processors newer than itself.
_SETTINGS = {
    64: {"OPENBLAS_CORETYPE": "SkylakeX"},
    32: {
        "OPENBLAS_CORETYPE": "Haswell",
        "FAISS_SIMD_LEVEL": "AVX2",
        "MKL_ENABLE_INSTRUCTIONS": "AVX2",
        "ATEN_CPU_CAPABILITY": "avx2",
    },
}

if "numpy" not in sys.modules:  # any later, only child processes would follow
    os.environ.pop("OPENBLAS_L2_SIZE", None)
    os.environ |= _SETTINGS.get(isa.current().vector_bytes, {})
