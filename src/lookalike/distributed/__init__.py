"""Searching and scoring on a Dask cluster.

Everything here is an ordinary Dask task whose inputs the scheduler can make again, so a worker
that dies costs time and nothing else. There is no scheduler or transport of our own.
"""

from lookalike import extras

extras.require("dask", "lookalike.distributed")

from lookalike.distributed.cluster import connect  # noqa: E402
from lookalike.distributed.index import ShardedIndex  # noqa: E402
from lookalike.distributed.scoring import score_files  # noqa: E402

__all__ = ["ShardedIndex", "connect", "score_files"]
