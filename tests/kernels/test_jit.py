import os
import subprocess
import sys

import numpy as np

from lookalike.kernels.jit import address, aligned


def test_an_address_is_numpys():
    array = np.zeros((4, 6))
    for view in (array, array[1:, 2:], array.T, np.broadcast_to(array[2], (9, 6))):
        assert address(view) == view.ctypes.data


def test_aligned_arrays_start_on_a_cache_line():
    arrays = [aligned(np.zeros, (size, 3), np.float32) for size in range(1, 9)]
    assert {array.ctypes.data % 64 for array in arrays} == {0}


def test_processes_that_start_together_share_an_empty_cache(tmp_path):
    code = (
        "import lookalike as la, lookalike.search as search; search.announce_compiling();"
        "print(la.nearest([0], [[3], [1], [2]], 2)[1].tolist())"
    )
    options = {"env": os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}, "text": True}

    def start():
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        return subprocess.Popen([sys.executable, "-c", code], **pipes, **options)

    first = [process.communicate() for process in [start(), start()]]
    assert [out for out, _ in first] == ["[[1, 2]]\n"] * 2
    assert any("compiling" in err for _, err in first)
    assert start().communicate() == ("[[1, 2]]\n", "")
