"""The seconds and the peak memory of a call or a command, on Linux with glibc."""

import ctypes
import re
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

# A child's `ru_maxrss` starts from its parent's, so the child reports its own peak.
_REPORTING = """
import atexit, sys
atexit.register(lambda: print(open("/proc/self/status").read(), file=sys.stderr))
from lookalike.cli import main
main()
"""


class Cost(NamedTuple):
    seconds: float
    bytes: int


def call_cost(work: Callable[[], object]) -> Cost:
    """The memory is what the process gains at its peak, the result included."""
    ctypes.CDLL(None).malloc_trim(0)  # freed pages would be used again, unseen
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak; see proc(5)
    status = Path("/proc/self/status")
    before, start = _peak(status.read_text()), time.perf_counter()
    work()
    return Cost(time.perf_counter() - start, _peak(status.read_text()) - before)


def command_cost(*arguments: object) -> Cost:
    """Of the whole process of `lookalike ARGUMENTS`."""
    start = time.perf_counter()
    command = [sys.executable, "-c", _REPORTING, *map(str, arguments)]
    done = subprocess.run(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True)
    if done.returncode:
        raise SystemExit(done.stderr)
    return Cost(time.perf_counter() - start, _peak(done.stderr))


def _peak(status: str) -> int:
    return int(re.findall(r"VmHWM:\s*(\d+) kB", status)[-1]) * 1024
