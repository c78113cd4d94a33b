"""`lookalike rules`."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from lookalike.cli.options import Ignore, Reading
from lookalike.cli.output import check_output, emit, note, say

if TYPE_CHECKING:
    from lookalike.rules import RuleSet


def rules(
    table: Annotated[Path, typer.Argument(help="Labelled rows: CSV, TSV, xlsx or Parquet.")],
    target: Annotated[str, typer.Option(metavar="COL", help="The column of labels.")],
    positive: Annotated[
        str | None,
        typer.Option(metavar="LABEL", help="The class to find. Default: the rarer of two, or all."),
    ] = None,
    ignore: Ignore = None,
    max_rules: Annotated[int, typer.Option(metavar="N", help="At most, for a class.")] = 5,
    max_conditions: Annotated[int, typer.Option(metavar="N", help="At most, in a rule.")] = 3,
    min_precision: Annotated[
        float | None,
        typer.Option(
            metavar="SHARE", help="Find the most rows at this precision, not the best F1."
        ),
    ] = None,
    sql: Annotated[bool, typer.Option("--sql", help="Print the rules as SQL.")] = False,
    dialect: Annotated[
        str, typer.Option(metavar="NAME", help="Of the SQL: standard, duckdb or mysql.")
    ] = "standard",
    svg: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Also draw a decision tree of the table.")
    ] = None,
    depth: Annotated[int, typer.Option(metavar="N", min=1, max=10, help="Of that tree.")] = 3,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", help="Save as .json, .lookalike, or a table such as .xlsx."),
    ] = None,
    seed: Annotated[int, typer.Option(min=0, help="The same seed gives the same rules.")] = 0,
    *,
    reading: Reading,
) -> None:
    """Find a few short rules that pick out a class, and score them on held-out rows.

    Example: `lookalike rules payments.xlsx --target fraud --min-precision 0.8 --svg tree.svg`
    """
    from lookalike.rules.labelled import Labelled
    from lookalike.rules.mining import Miner
    from lookalike.rules.sql import Sql

    check_output(output, table)
    check_output(svg, table)
    Sql(dialect, {})  # refuses an unknown one before the work
    miner = Miner(max_rules, max_conditions, min_precision, seed)
    labelled = Labelled.read(table, target, positive, ignore or (), progress=True, **reading)
    note(labelled.schema)
    found = miner.mine(labelled, progress=True)
    (note if sql else say)(found)
    if sql:
        text = found.to_sql(labels=found.target.positive is None, dialect=dialect)
        (say if sys.stdout.isatty() else print)(text)  # escapes would change what it selects
    if output:
        _save(found, output)
    if svg:
        from lookalike.rules.drawing import draw
        from lookalike.rules.growing import grow_tree

        _, schema, described, parsed, codes = labelled
        draw(grow_tree(parsed, codes, schema, described, depth, seed), max_depth=depth).save(svg)
        note(f"Saved {svg}.")


def _save(found: "RuleSet", output: Path) -> None:
    from lookalike.storage import atomic_path

    if output.suffix.lower() == ".lookalike":
        found.save(output)
    elif output.suffix.lower() == ".json":
        with atomic_path(output) as draft:
            draft.write_text(found.to_json(), "utf-8")
    else:
        emit(found.to_frame(), output)
        return
    note(f"Saved {output}.")
