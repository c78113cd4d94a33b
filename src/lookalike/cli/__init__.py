"""The command line. Each command is a thin module that imports heavy libraries only when run."""

import atexit
import gc
import io
import signal
import sys
from collections.abc import Sequence

INTERRUPTED = 130  # the exit code, as shells give it


def main(arguments: Sequence[str] | None = None) -> None:
    """Run a command, by default the one on this process's command line, and exit."""
    try:
        if arguments is None:
            _set_up_process()
        from lookalike.cli.app import run

        run(arguments)
    except KeyboardInterrupt:
        sys.exit(INTERRUPTED)


def _set_up_process() -> None:
    # Imports make many objects that never die. Sweeping them again and again, and once more at
    # exit, would be a quarter of a small search's time.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    # `timeout` and `docker stop` end a run as Ctrl-C does: its drafts and workers are cleared away.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    if isinstance(sys.stdout, io.TextIOWrapper):
        # Data in a pipe is UTF-8 whatever the locale; a terminal shows what it can.
        encoding = sys.stdout.encoding if sys.stdout.isatty() else "utf-8"
        sys.stdout.reconfigure(encoding=encoding, errors="backslashreplace", newline="\n")
