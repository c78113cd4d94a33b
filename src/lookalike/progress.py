"""Progress of long work: a bar on standard error, a callback, or nothing."""

import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from typing import Any

# What `progress=` takes everywhere: True for a bar, or a function of (done, total). The total
# is None where it cannot be known.
Progress = bool | Callable[[int, Any], None]

QUIET_SECONDS = 0.5  # work that ends sooner shows no bar

Advance = Callable[[float], None]

_SILENT = nullcontext(lambda amount: None)


def track(progress: Progress, title: str, total: int | None) -> AbstractContextManager[Advance]:
    """Give a function that is to be called with each further amount of work done."""
    return _tracked(progress, title, total) if progress else _SILENT


@contextmanager
def _tracked(progress: Progress, title: str, total: int | None) -> Iterator[Advance]:
    with ExitStack() as stack:
        report = progress if callable(progress) else _bar(stack, title)
        done = 0.0

        def advance(amount: float) -> None:
            nonlocal done
            done += amount
            report(round(done), total)

        yield advance


def _bar(stack: ExitStack, title: str) -> Callable[[int, int | None], None]:
    start = time.monotonic()
    bar: Any = None

    def report(done: int, total: int | None) -> None:
        nonlocal bar
        if bar is None:
            if time.monotonic() - start < QUIET_SECONDS:
                return
            from rich.console import Console
            from rich.markup import escape
            from rich.progress import Progress as Bar

            console = Console(stderr=True)
            visible = console.is_terminal or console.is_jupyter
            bar = Bar(console=console, transient=True, redirect_stdout=False, disable=not visible)
            stack.enter_context(bar).add_task(escape(title))
        bar.update(bar.task_ids[0], completed=done, total=total)

    return report
