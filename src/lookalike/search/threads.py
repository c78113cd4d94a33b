"""The thread pool. Kernels release the GIL, and the calling thread works alongside the pool."""

import operator
import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from weakref import WeakKeyDictionary

# A task is a generator that yields the work done since it last yielded. It can be stopped there,
# so its steps should take about this long.
Task = Iterator[float]
STEP_SECONDS = 0.02
WORTH_A_THREAD = 150e-6  # waking a thread takes about 50 µs

_chosen: int | None = None
_limit: ContextVar[int | None] = ContextVar("threads", default=None)
_locks: "WeakKeyDictionary[object, threading.RLock]" = WeakKeyDictionary()


def get_threads() -> int:
    """How many threads a search may use."""
    return _limit.get() or _chosen or _default()


def set_threads(count: int | None) -> None:
    """Use this many threads from now on. `None` restores the default.

    The default is `LOOKALIKE_THREADS` if that is set. Otherwise it is every core that the process
    may use, or `OMP_NUM_THREADS` if that is fewer, as it is in joblib's and Dask's workers.
    """
    global _chosen
    _chosen = _checked(count)


@contextmanager
def using_threads(count: int | None) -> Iterator[None]:
    """Use this many threads for the calling thread's searches inside the block."""
    token = _limit.set(_checked(count) or _limit.get())
    try:
        yield
    finally:
        _limit.reset(token)


def lock_of(owner: object) -> "threading.RLock":
    """The owner's lock. A forked child gets a new one, since the thread that held it is gone."""
    return _locks.setdefault(owner, threading.RLock())


def threads_for(seconds: float) -> int:
    """How many threads a job of this estimated length should use."""
    return 1 if seconds < 2 * WORTH_A_THREAD else min(get_threads(), int(seconds / WORTH_A_THREAD))


def run(
    tasks: Iterable[Task], threads: int, advance: Callable[[float], None] = lambda done: None
) -> None:
    """Run the tasks. An error or Ctrl-C stops them all at their next step, and is then raised."""
    if threads == 1:
        for task in tasks:
            for done in task:
                advance(done)
        return
    waiting, finished, stop = deque(tasks), deque[float](), threading.Event()

    def report() -> None:
        while finished:
            advance(finished.popleft())

    def work(after_step: Callable[[], None] = lambda: None) -> None:
        try:
            for task in _drained(waiting):
                for done in task:
                    finished.append(done)
                    after_step()
                    if stop.is_set():
                        return
        except BaseException:
            stop.set()
            raise

    helpers = [_pool().submit(work) for _ in range(min(threads, len(waiting)) - 1)]
    try:
        work(report)
        # A helper that has not started has nothing left to do, and may be queued behind others.
        helpers = [helper for helper in helpers if not helper.cancel()]
        while wait(helpers, timeout=0.1).not_done:
            report()
    finally:
        stop.set()
        helpers = [helper for helper in helpers if not helper.cancel()]
        wait(helpers)
    for helper in helpers:
        helper.result()
    report()


def uncounted(task: Task) -> Task:
    """The same steps, reporting no work done."""
    return (0 for _ in task)


def in_pieces(
    count: int,
    seconds_each: float,
    work: Callable[[int, int], object],
    multiple: int = 1,
    advance: Callable[[float], None] = lambda done: None,
    most: int = 2**62,
) -> None:
    """Call `work(start, stop)` over `range(count)`, on as many threads as are worth it.

    A piece is at most `most` long, rounded up to a multiple of `multiple`.
    """
    threads = threads_for(count * seconds_each)
    size = min(most, STEP_SECONDS / seconds_each, count if threads == 1 else count / (2 * threads))
    size = max(1, -int(-size // multiple)) * multiple

    def piece(start: int) -> Task:
        stop = min(start + size, count)
        work(start, stop)
        yield stop - start

    run(map(piece, range(0, count, size)), threads, advance)


def _drained(tasks: deque[Task]) -> Iterator[Task]:
    while True:
        try:
            yield tasks.popleft()
        except IndexError:
            return


def _checked(count: int | None) -> int | None:
    if count is not None and operator.index(count) < 1:
        raise ValueError(f"the number of threads must be at least 1, not {count}")
    return count


@cache
def _default() -> int:
    if own := os.environ.get("LOOKALIKE_THREADS"):
        if not own.isdigit() or int(own) < 1:
            raise ValueError(f"LOOKALIKE_THREADS must be a whole number from 1, not {own!r}")
        return int(own)
    from joblib import cpu_count  # it knows affinity masks and container quotas

    shared = os.environ.get("OMP_NUM_THREADS", "")
    return min(cpu_count(), max(int(shared), 1)) if shared.isdigit() else cpu_count()


@cache
def _pool() -> ThreadPoolExecutor:
    # Threads start only as they are needed, so this is a ceiling and no more.
    return ThreadPoolExecutor(max_workers=1024, thread_name_prefix="lookalike")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)
    os.register_at_fork(after_in_child=_locks.clear)
