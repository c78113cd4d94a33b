"""Every way to run a rule set, and a row-by-row oracle."""

import operator
import sqlite3
from contextlib import closing
from datetime import UTC, date, datetime, time, timedelta

import duckdb
import polars as pl

HOSTILE = ["年龄", "a (cm)=x", 'it\'s "<b>"', "x`; DROP TABLE t; --", "^.*$", "*", "back\\slash"]
_COMPARE = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}


def _passes(condition, value):
    if value is None or value != value:
        return condition.op == "missing" or condition.or_missing
    if condition.value is None:
        return condition.op == "present"
    if condition.kind == "category":
        text = str(value).lower() if isinstance(value, bool) else str(value)
        text = text.removesuffix(".0") if isinstance(value, float) else text
        return (text in condition.value) == (condition.op == "in")
    if isinstance(value, time):
        value = datetime.combine(date.min, value) - datetime.min
    if isinstance(value, timedelta):
        value = value.total_seconds()
    if isinstance(value, date):
        value = datetime.fromisoformat(value.isoformat()).replace(tzinfo=UTC).timestamp()
    return _COMPARE[condition.op](value, condition.value)


def oracle(rules, frame, shown=False):
    """The class of each row's first rule, or None."""

    def fires(rule, row):
        tests = [c.shown or c if shown else c for c in rule.conditions]
        return all(_passes(test, row[test.column]) for test in tests)

    rows = frame.iter_rows(named=True)
    return [next((rule.label for rule in rules if fires(rule, row)), None) for row in rows]


def _quoted(name):
    return '"' + name.replace('"', '""') + '"'


def in_sqlite(expression, frame):
    def declared(dtype):
        return "NUMERIC" if dtype.is_numeric() or dtype == pl.Boolean else "TEXT"

    columns = ", ".join(f"{_quoted(name)} {declared(t)}" for name, t in frame.schema.items())
    rows = [[str(v) if isinstance(v, date | time) else v for v in row] for row in frame.iter_rows()]
    with closing(sqlite3.connect(":memory:")) as database:
        database.execute(f"CREATE TABLE t ({columns})")
        database.executemany(f"INSERT INTO t VALUES ({', '.join('?' * frame.width)})", rows)
        return [value for (value,) in database.execute(f"SELECT {expression} FROM t")]


def in_duckdb(expression, frame):
    with duckdb.connect(config={"threads": 1}) as database:
        database.register("t", frame.to_arrow())
        return [value for (value,) in database.execute(f"SELECT {expression} FROM t").fetchall()]


def assert_same_everywhere(rules, frame):
    """Python, Polars, SQLite and DuckDB agree with the oracle. Gives the rows that match."""
    labels = oracle(rules, frame)
    matches = [label is not None for label in labels]
    assert rules.matches(frame).tolist() == matches
    assert frame.select(rules.to_polars()).to_series().to_list() == matches
    assert frame.select(rules.to_polars(labels=True)).to_series().to_list() == labels
    nulled = pl.DataFrame([c.fill_nan(None) if c.dtype.is_float() else c for c in frame])
    for run, table, dialect in [
        (in_sqlite, frame, "standard"),
        (in_duckdb, nulled, "standard"),
        (in_duckdb, frame, "duckdb"),
    ]:
        assert list(map(bool, run(rules.to_sql(dialect=dialect), table))) == matches
        assert run(rules.to_sql(labels=True, dialect=dialect), table) == labels
    return matches
