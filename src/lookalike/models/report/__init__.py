"""One self-contained HTML page about a labelled table: `findings` works, and `page` shows."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from lookalike.models.report.findings import investigate
from lookalike.models.report.page import page
from lookalike.progress import Progress
from lookalike.storage import StrPath, atomic_path
from lookalike.tables import Table


def write_report(
    table: Table,
    target: str,
    path: StrPath,
    *,
    models: Iterable[str] | None = None,
    seed: int = 0,
    progress: Progress = False,
    **options: Any,
) -> None:
    """Compare models on the same held-out rows, and write a page that works offline.

    `models` defaults to all that are installed and suit the target. `options` are `ignore`,
    `task`, `positive`, `kinds`, `time` and `group` as in `lookalike.fit`, and those of
    `read_table`.
    """
    if Path(path).suffix.lower() not in (".html", ".htm"):
        raise ValueError(f"the report is a web page, so {path} should end in .html")
    source = Path(table).name if isinstance(table, str | Path) else None
    with atomic_path(path) as draft:
        findings = investigate(table, target, models, seed, progress, **options)
        draft.write_text(page(findings, source), "utf-8")
