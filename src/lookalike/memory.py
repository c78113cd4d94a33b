"""Refusing work that cannot fit in memory, before it starts.

Linux grants more than it has and kills the process that uses it, and Polars and calamine abort
when an allocation fails. Neither leaves a `MemoryError` to catch.
"""

import math
import os
import sys
from pathlib import Path

ALWAYS_FITS = 2**27  # bytes; less is not worth asking the system about

# A container's own cap, under cgroups v2 and v1.
_CAPS = (Path("/sys/fs/cgroup/memory.max"), Path("/sys/fs/cgroup/memory/memory.limit_in_bytes"))


def check_fits(size: float, what: str, advice: str) -> None:
    """Raise a `MemoryError` if `what` needs more bytes than this process can ever have."""
    if size > ALWAYS_FITS and size > (most := ceiling()):
        raise MemoryError(
            f"{what} would need about {size / 2**30:,.1f} GB, and this process can have "
            f"{most / 2**30:,.1f} GB. {advice}"
        )


def ceiling() -> float:
    """The least of the machine's memory, the container's cap and the process's own limits."""
    if sys.platform == "win32":
        return math.inf  # Windows grants only what it can provide
    import resource

    limits = [resource.getrlimit(kind)[0] for kind in (resource.RLIMIT_AS, resource.RLIMIT_DATA)]
    caps = [cap.read_text().strip() for cap in _CAPS if os.access(cap, os.R_OK)]
    limits += [int(cap) for cap in caps if cap.isdecimal()]
    limits += [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    return min(limit for limit in limits if limit != resource.RLIM_INFINITY)
