"""Reaching a cluster, and taking results from it in order and in bounded memory."""

import logging
import os
import warnings
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager
from itertools import islice
from pathlib import Path
from typing import Any

import dask
from distributed import Client, Future, KilledWorker, LocalCluster, get_client

from lookalike.search import get_threads

LOOPBACK = "127.0.0.1"

# A terminal sends Ctrl-C to the workers too. They are to wait for the caller to stop them.
_IGNORE_CTRL_C = "import signal\nsignal.signal(signal.SIGINT, signal.SIG_IGN)"


@contextmanager
def connect(scheduler: str | None = None, workers: int | None = None) -> Iterator[Client]:
    """A client for the scheduler at an address, or for so many worker processes on this machine.

    A local cluster shares the cores among its workers, listens on loopback only, admits only this
    process's TLS key, has no dashboard, and stops with the block.
    """
    if (scheduler is None) == (workers is None):
        raise ValueError("give either a scheduler's address or a number of workers")
    with ExitStack() as stack:
        address = scheduler if workers is None else stack.enter_context(_local_cluster(workers))
        yield stack.enter_context(Client(address))


@contextmanager
def _environment_kept() -> Iterator[None]:
    """Dask leaves its workers' settings, such as one thread for OpenMP, in this process too."""
    names = [*dask.config.get("distributed.nanny.pre-spawn-environ"), "PYTHONHASHSEED"]
    before = {name: os.environ[name] for name in names if name in os.environ}
    try:
        yield
    finally:
        for name in names:
            os.environ.pop(name, None)
        os.environ.update(before)


@_environment_kept()
def _local_cluster(workers: int) -> LocalCluster:
    if workers < 1:
        raise ValueError(f"the number of workers must be at least 1, not {workers}")
    return LocalCluster(
        n_workers=workers,
        threads_per_worker=max(get_threads() // workers, 1),
        host=LOOPBACK,
        security=True,  # whoever reaches a scheduler can run code, so keep out other local users
        dashboard_address=None,
        # Dask's health checks are served even without a dashboard.
        scheduler_kwargs={"dashboard_address": f"{LOOPBACK}:0"},
        preload=[_IGNORE_CTRL_C],
        memory_limit=0,  # Dask would count a mapped index's pages, which the system can take back
        silence_logs=logging.CRITICAL,  # a task's error is raised in the caller
    )


def current(client: Client | None) -> Client:
    try:
        return client or get_client()
    except ValueError:
        raise ValueError(
            "there is no Dask client. Make a distributed.Client first, or use "
            "`with lookalike.distributed.connect(workers=4):`"
        ) from None


def threads_by_worker(client: Client) -> dict[str, int]:
    if not (threads := client.nthreads()):
        warnings.warn("the cluster has no workers yet; waiting for one", stacklevel=3)
    return threads


def absolute(source: Any) -> list[Path]:
    """Paths that mean the same in a worker's own working folder."""
    return [
        Path(path).absolute() for path in (source if isinstance(source, list | tuple) else [source])
    ]


def run(client: Client, function: Any, *arguments: Any, near: Iterable[str] = ()) -> Future:
    """Submit a task, by preference to the workers `near`. Its arguments are not hashed."""
    workers = list(near)
    options = {"workers": workers, "allow_other_workers": True} if workers else {}
    # Scattered data dies with its worker, so large arguments go through the scheduler on purpose.
    with dask.config.set({"distributed.admin.large-graph-warning-threshold": "1 TB"}):
        return client.submit(function, *arguments, pure=False, **options)


def shared(client: Client, value: Any) -> Future:
    """A value that many tasks take. It is sent once."""
    return run(client, _same, value)


def _same(value: Any) -> Any:
    return value


def result(future: Future) -> Any:
    try:
        return future.result()
    except (KilledWorker, CancelledError) as error:
        raise ConnectionError(f"the cluster could not finish the work: {error}") from error


def in_order(futures: Iterator[Future], ahead: int) -> Iterator[Any]:
    """Results one by one. Only `ahead` futures exist at a time, and a dropped one is cancelled."""
    waiting = deque(islice(futures, ahead))
    try:
        while waiting:
            found = result(waiting.popleft())
            waiting.extend(islice(futures, 1))
            yield found
    finally:
        waiting.clear()  # a traceback that keeps this frame must not keep the work going
