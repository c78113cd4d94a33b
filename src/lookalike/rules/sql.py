"""Conditions as SQL. Names and levels are always quoted, so none can become code."""

from collections.abc import Mapping
from dataclasses import dataclass

from lookalike.rules.conditions import COMPARISONS, Condition, Rule, moment
from lookalike.rules.sources import Source
from lookalike.tables.target import Label

DIALECTS = ("standard", "duckdb", "mysql")


@dataclass(frozen=True)
class Sql:
    """Writes one dialect."""

    dialect: str
    sources: Mapping[str, Source]

    def __post_init__(self) -> None:
        if self.dialect not in DIALECTS:
            raise ValueError(f"the SQL dialects are {', '.join(DIALECTS)}, not {self.dialect!r}")

    def rule(self, rule: Rule) -> str:
        return " AND ".join(map(self._condition, rule.conditions)) or "1 = 1"

    def literal(self, value: Label) -> str:
        if isinstance(value, bool):
            return str(value).upper()
        if isinstance(value, str):
            value = value.replace("\\", "\\\\") if self.dialect == "mysql" else value
            return "'" + value.replace("'", "''") + "'"
        text = repr(value).removesuffix(".0")
        # A plain 0.1 is a decimal, which a database may round to a 32-bit column's own type.
        # With an exponent it is a double.
        plain = "e" in text or (abs(value) < 2**24 and (value * 16) % 1 == 0)
        return text if plain or isinstance(value, int) else text + "e0"

    def _condition(self, condition: Condition) -> str:
        column = self._column(condition)
        if condition.value is None:
            return f"{column} IS {'' if condition.op == 'missing' else 'NOT '}NULL"
        test = f"{column} {condition.op.upper()} {self._operand(condition)}"
        return f"({test} OR {column} IS NULL)" if condition.or_missing else test

    def _column(self, condition: Condition) -> str:
        mark = "`" if self.dialect == "mysql" else '"'
        column = mark + condition.column.replace(mark, mark * 2) + mark
        number, source = condition.kind == "number", self._source(condition)
        if number and source.held == "boolean" and self.dialect != "mysql":
            return f"CAST({column} AS INTEGER)"
        if number and source.held == "duration":
            return (
                f"TIME_TO_SEC({column})"
                if self.dialect == "mysql"
                else f"EXTRACT(EPOCH FROM {column})"
            )
        if self.dialect == "duckdb" and (number or source.held == "float"):
            column = f"NULLIF(CAST({column} AS DOUBLE), 'NaN')"  # there, NaN is above every number
        for gap in source.gaps:
            column = f"NULLIF({column}, {self.literal(gap)})"
        return column

    def _source(self, condition: Condition) -> Source:
        return self.sources.get(condition.column, Source())

    def _operand(self, condition: Condition) -> str:
        if condition.kind == "date":
            # SQLite compares dates as text, where a bare day sorts before its own midnight.
            return self.literal(moment(condition.value).isoformat(" ").removesuffix(" 00:00:00"))
        if condition.kind == "time":
            return self.literal(moment(condition.value).time().isoformat())
        if condition.op in COMPARISONS:
            return self.literal(float(condition.value))
        levels = self._source(condition).spellings(condition.value)
        return f"({', '.join(map(self.literal, levels))})"
