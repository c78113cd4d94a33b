"""A list of rules with their scores, and the forms that it takes."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any, Self

import numpy as np
import polars as pl

from lookalike import storage
from lookalike.rules import listing
from lookalike.rules.conditions import Condition, Rule, condition_kinds
from lookalike.rules.markup import serialise
from lookalike.rules.scores import Score, Tally
from lookalike.rules.sources import Source
from lookalike.rules.sql import Sql
from lookalike.tables import Schema, Table, Target, require_columns
from lookalike.tables.frames import as_column
from lookalike.tables.labelled import read_truth

RULES_AT_ONCE = 64


@dataclass(frozen=True, eq=False, repr=False)
class RuleSet:
    """Rules in order. Where rules of several classes fire, the first one decides.

    `schema` holds the columns that the rules use, and `sources` how the table spelt them.
    `positions` is the order of a fitted tree's columns, by which an array is read.
    """

    rules: tuple[Rule, ...]
    schema: Schema
    target: Target
    tally: Tally
    sources: Mapping[str, Source] = field(default_factory=dict)
    positions: tuple[str, ...] = ()
    class_names: tuple[str, ...] = ()  # shown in place of the labels

    @classmethod
    def measure(
        cls,
        rules: Sequence[Rule],
        schema: Schema,
        target: Target,
        parsed: pl.DataFrame,
        codes: np.ndarray,
        held_out: bool,
    ) -> Self:
        """Rules with their scores on parsed rows, whose labels have these codes."""
        used = {condition.column for rule in rules for condition in rule.conditions}
        schema = replace(schema, kinds={n: kind for n, kind in schema.kinds.items() if n in used})
        passed = passing(rules, parsed, len(codes))
        tally = Tally.count(passed, codes, len(target.classes), held_out)
        return cls(tuple(rules), schema, target, tally)

    def __len__(self) -> int:
        return len(self.rules)

    def __iter__(self) -> Iterator[Rule]:
        return iter(self.rules)

    def __getitem__(self, number: int) -> Rule:
        return self.rules[number]

    def matches(self, table: Table) -> np.ndarray:
        """For each row, whether any rule fires."""
        return self.first_match(table) >= 0

    def first_match(self, table: Table) -> np.ndarray:
        """For each row, the place (from 0) of the first rule that fires, or -1."""
        frame = self._frame(table)
        return first_passed(self.rules, self.schema.parse(frame), len(frame))

    def evaluate(self, table: Table, y: Any = None) -> Self:
        """The same rules with their scores on other rows. `y` defaults to the target column."""
        frame = self._frame(table, self.target.kinds)
        if y is None:
            require_columns(frame.columns, [self.target.name])
            y = frame[self.target.name]
        known, codes = read_truth(as_column(y, self.target.name), self.target, self.schema.gaps)
        if len(known) != len(frame):
            raise ValueError(f"there are {len(frame):,} rows and {len(known):,} labels")
        parsed = self.schema.parse(frame)
        return self.rescored(parsed.filter(known) if parsed.width else parsed, codes, held_out=True)

    def rescored(self, parsed: pl.DataFrame, codes: np.ndarray, held_out: bool) -> Self:
        """Like `evaluate`, for parsed rows and coded labels."""
        measured = self.measure(self.rules, self.schema, self.target, parsed, codes, held_out)
        return replace(self, tally=measured.tally)

    def _frame(self, table: Table, kinds: Mapping[str, str] | None = None) -> pl.DataFrame:
        frame = self.schema.read(table, also=kinds)
        if self.positions and is_unnamed(frame):
            if frame.width != len(self.positions):
                raise ValueError(f"the rules take {len(self.positions)} columns, not {frame.width}")
            return pl.DataFrame(dict(zip(self.positions, frame, strict=True)))
        return frame

    @property
    def scores(self) -> list[Score]:
        """Each rule's figures."""
        return [self.tally.of_rule(number, code) for number, code in enumerate(self.codes)]

    @property
    def score(self) -> Score:
        """The figures of the rules together."""
        positive = self.target.positive_code
        sought = range(len(self.target.classes)) if positive is None else [positive]
        return self.tally.of_set(self.codes, sought)

    @property
    def codes(self) -> list[int]:
        """The code of each rule's class."""
        return [self.target.classes.index(rule.label) for rule in self.rules]

    def __repr__(self) -> str:
        return listing.as_text(self)

    def _repr_html_(self) -> str:
        return serialise(listing.as_html(self), "html")

    def to_frame(self) -> pl.DataFrame:
        """One row a rule: its number from 1, its text, its class and its figures."""
        types = {n: pl.Int64 if t is int else pl.Float64 for n, t in Score.__annotations__.items()}
        rules = {
            "rule": pl.int_range(1, len(self) + 1, eager=True),
            "conditions": pl.Series([str(rule) for rule in self], dtype=pl.String),
            "class": pl.Series(self.target.classes).gather(pl.Series(self.codes, dtype=pl.Int64)),
        }
        scores = pl.DataFrame(self.scores, types, orient="row").fill_nan(None)
        return pl.DataFrame(rules).hstack(scores)

    def to_polars(self, labels: bool = False) -> pl.Expr:
        """An expression for `matches` or, with `labels`, for the first firing rule's class."""
        columns = {
            name: self.sources.get(name, Source()).parsed(name, kind)
            for name, kind in condition_kinds(self.schema).items()
        }
        tests = [rule.test(columns) for rule in self]
        if not labels:
            return pl.any_horizontal(pl.repeat(False, pl.len()), *tests).alias("matches")
        cases = [pl.when(test).then(pl.lit(r.label)) for test, r in zip(tests, self, strict=True)]
        return pl.coalesce(*cases, pl.repeat(None, pl.len())).alias(self.target.name)

    def to_sql(self, labels: bool = False, dialect: str = "standard") -> str:
        """A condition for WHERE or, with `labels`, a CASE that gives the first rule's class.

        "standard" suits SQLite and DuckDB, with NULL for gaps. "duckdb" takes NaN for a gap
        too, and "mysql" quotes as MySQL does.
        """
        sql = Sql(dialect, self.sources)
        if not labels:
            return "(" + ("\n OR ".join(f"({sql.rule(rule)})" for rule in self) or "1 = 0") + ")"
        cases = "".join(f"\n  WHEN {sql.rule(r)} THEN {sql.literal(r.label)}" for r in self)
        return f"CASE{cases}\nEND" if cases else "NULL"

    def to_json(self) -> str:
        """The rules and their counts as JSON text, which `from_json` reads."""
        return json.dumps(self.to_record().meta, ensure_ascii=False, indent=2)

    @classmethod
    def from_json(cls, text: str) -> Self:
        with storage.reading("the rules' JSON"):
            return cls.from_record(storage.Record("rules", json.loads(text)))

    def save(self, path: storage.StrPath) -> None:
        """Write a file that `lookalike.load` opens."""
        storage.save(path, self.to_record())

    def to_record(self) -> storage.Record:
        rules = [
            {"class": rule.label, "conditions": [c.to_json() for c in rule.conditions]}
            for rule in self
        ]
        meta = {
            "rules": rules,
            "target": self.target.to_json(),
            "schema": self.schema.to_json(),
            "sources": {name: asdict(source) for name, source in self.sources.items()},
            "positions": list(self.positions),
            "class_names": list(self.class_names),
            "tally": self.tally.to_json(),
        }
        return storage.Record("rules", meta)

    @classmethod
    def from_record(cls, record: storage.Record) -> Self:
        meta = record.meta
        schema, target = Schema.from_json(meta["schema"]), Target.from_json(meta["target"])
        rules = tuple(
            Rule(tuple(map(Condition.from_json, rule["conditions"])), rule["class"])
            for rule in meta["rules"]
        )
        kinds = condition_kinds(schema)
        for rule in rules:
            known = all(kinds.get(c.column) == c.kind for c in rule.conditions)
            if not known or rule.label not in target.classes:
                raise ValueError("a rule names an unknown column or class")
        tally = Tally.from_json(meta["tally"], len(rules), len(target.classes))
        positions, names = (tuple(map(str, meta[key])) for key in ("positions", "class_names"))
        if len(names) not in (0, len(target.classes)):
            raise ValueError("the classes' names do not fit the classes")
        sources = {name: Source.from_json(source) for name, source in meta["sources"].items()}
        return cls(rules, schema, target, tally, sources, positions, names)


def is_unnamed(frame: pl.DataFrame) -> bool:
    """Whether a frame came from an array."""
    return frame.columns == [f"column_{n + 1}" for n in range(frame.width)]


def first_passed(rules: Sequence[Rule], parsed: pl.DataFrame, rows: int) -> np.ndarray:
    """For each parsed row, the place of the first rule that fires, or -1."""
    first = np.full(rows, -1)
    for number, passes in enumerate(passing(rules, parsed, rows)):
        first[passes & (first < 0)] = number
    return first


def passing(rules: Sequence[Rule], parsed: pl.DataFrame, rows: int) -> Iterator[np.ndarray]:
    """For each rule, which of the parsed rows pass. Without columns, `parsed` has no length."""
    columns = {name: pl.nth(place) for place, name in enumerate(parsed.columns)}
    for start in range(0, len(rules), RULES_AT_ONCE):
        batch = rules[start : start + RULES_AT_ONCE]
        tests = {str(number): rule.test(columns) for number, rule in enumerate(batch)}
        for passes in parsed.select(**tests):
            yield passes.to_numpy() if parsed.width else np.ones(rows, bool)
