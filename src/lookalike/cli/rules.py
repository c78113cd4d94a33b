"""`lookalike rules`."""

import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from lookalike.cli.options import Ignore, Labelled, Reading, Seed
from lookalike.cli.output import TABLE_ENDINGS, check_output, emit, note, say

if TYPE_CHECKING:
    from lookalike.rules import RuleSet


def rules(
    table: Labelled,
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
    fixed_dates: Annotated[
        bool,
        typer.Option("--fixed-dates", help="Let rules test the date on which a row happened."),
    ] = False,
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
        typer.Option(
            "--output", "-o", help="Save as .sql, .json, .lookalike, or a table: .xlsx, .csv."
        ),
    ] = None,
    seed: Seed = 0,
    *,
    reading: Reading,
) -> None:
    """Find a few short rules that pick out a class, and score them on held-out rows.

    Example: `lookalike rules payments.xlsx --target fraud --min-precision 0.8 --svg tree.svg`
    """
    from lookalike.rules.mining import Miner, read_classes
    from lookalike.rules.sql import Sql

    check_output(output, table, endings=(".sql", ".json", ".lookalike", *TABLE_ENDINGS))
    check_output(svg, table, endings=[".svg"])
    Sql(dialect, {})  # refuses an unknown one before the work
    miner = Miner(max_rules, max_conditions, min_precision, seed, fixed_dates)
    labelled = read_classes(table, target, positive, ignore or (), progress=True, **reading)
    note(labelled.schema)
    found = miner.mine(labelled, progress=True)
    (note if sql else say)(found)
    if min_precision and not found:
        note("These rows cannot vouch for that precision. Ask for less, or bring more rows.")
    as_sql = partial(found.to_sql, labels=found.target.positive is None, dialect=dialect)
    if sql:
        (say if sys.stdout.isatty() else print)(as_sql())  # escapes would change what it selects
    if output:
        _save(found, output, as_sql)
    if svg:
        from lookalike.rules.drawing import draw
        from lookalike.rules.growing import grow_tree

        tree = grow_tree(labelled.parsed, labelled.y, labelled.schema, labelled.target, depth, seed)
        draw(tree, max_depth=depth).save(svg)
        note(f"Saved {svg}.")


def _save(found: "RuleSet", output: Path, as_sql: Callable[[], str]) -> None:
    from lookalike.storage import atomic_path

    ending = output.suffix.lower()
    if ending in TABLE_ENDINGS:
        emit(found.to_frame(), output)
        return
    if ending == ".lookalike":
        found.save(output)
    else:
        with atomic_path(output) as draft:
            text = found.to_json() if ending == ".json" else as_sql() + "\n"
            draft.write_text(text, "utf-8", newline="")
    note(f"Saved {output}.")
