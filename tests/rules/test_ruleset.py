import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from scipy.stats import binomtest
from sklearn.metrics import f1_score

import lookalike as la
from lookalike.rules import Condition, Rule, RuleSet
from lookalike.rules.simplifying import simplified
from lookalike.rules.sql import Sql
from tests.rules.engines import in_sqlite, oracle
from tests.rules.tables import payments


@pytest.fixture(scope="module")
def rules():
    return la.mine_rules(payments(noise=0.02), "fraud")


def test_scores_are_those_of_plain_counting(rules):
    frame = payments(2000, seed=1, noise=0.05)
    scored, truth = rules.evaluate(frame), frame["fraud"].to_numpy() == 1
    earlier = np.zeros(len(frame), bool)
    for rule, row in zip(rules, scored.to_frame().iter_rows(named=True), strict=True):
        fires = np.array(oracle([rule], frame)) == 1
        hits, new = int((fires & truth).sum()), fires & ~earlier
        interval = binomtest(hits, int(fires.sum())).proportion_ci(method="wilson")
        expected = {
            "rows": fires.sum(),
            "precision": truth[fires].mean(),
            "precision_low": interval.low,
            "precision_high": interval.high,
            "recall": fires[truth].mean(),
            "lift": truth[fires].mean() / truth.mean(),
            "added_rows": new.sum(),
            "added_hits": (new & truth).sum(),
        }
        assert {name: row[name] for name in expected} == pytest.approx(expected)
        assert (row["conditions"], row["class"]) == (str(rule), 1)
        earlier |= fires
    assert scored.score.f1 == pytest.approx(f1_score(truth, earlier))


def test_the_text_shows_every_figure():
    frame = pl.DataFrame({"x": range(10), "y": [0] * 7 + [1] * 3})
    rules = la.mine_rules(frame, "y").evaluate({"x": [0, 1, 2, 7, 8], "y": [0, 0, 1, 0, 1]})
    assert str(rules).splitlines() == [
        "1 rule for y = 1, scored on 5 held-out rows (2 positive)",
        "",
        "1. x > 6",
        "   2 rows, precision 50.0% (9.5–90.5%), recall 50.0%, lift 1.25; adds 1 right, 1 wrong",
        "",
        "Together: 2 rows, precision 50.0% (9.5–90.5%), recall 50.0%, lift 1.25, F1 0.500",
    ]


def test_a_table_without_rows(rules):
    empty = payments().clear()
    assert rules.matches(empty).shape == (0,)
    assert "precision –" in str(rules.evaluate(empty))


def test_saved_rules_and_json_come_back_the_same(rules, tmp_path):
    rules.save(tmp_path / "rules.lookalike")
    for copy in (la.load(tmp_path / "rules.lookalike"), RuleSet.from_json(rules.to_json())):
        assert (copy.rules, str(copy), copy.to_sql()) == (rules.rules, str(rules), rules.to_sql())


def test_a_file_of_the_first_release_opens():
    saved = la.load(Path(__file__).with_name("rules-0.1.lookalike"))
    frame = payments(500, seed=2)
    assert np.array_equal(saved.matches(frame), frame["fraud"].to_numpy() == 1)


@pytest.mark.parametrize(
    "change",
    [{"op": "; DROP"}, {"column": "other"}, {"value": "1) OR (1"}, {"value": []}, {"kind": "date"}],
)
def test_damaged_json_is_refused(rules, change):
    stored = json.loads(rules.to_json())
    conditions = [c for rule in stored["rules"] for c in rule["conditions"]]
    next(c for c in conditions if c["column"] == "amount").update(change)
    with pytest.raises(ValueError, match="damaged"):
        RuleSet.from_json(json.dumps(stored))


def test_mysql_quotes_with_backticks_and_escapes_backslashes():
    rule = Rule((Condition("a`b", "category", "in", ("x\\", "it's")),), 1)
    assert Sql("mysql", {}).rule(rule) == r"`a``b` IN ('x\\', 'it''s')"
    with pytest.raises(ValueError, match="dialects"):
        Sql("oracle", {})


def test_sql_stays_whole_inside_a_larger_condition(rules):
    assert not any(in_sqlite(f"1 = 0 AND {rules.to_sql()}", payments(200)))


def test_text_spells_out_control_characters():
    rule = Rule((Condition("a\x1b[2J\nb", "category", "in", ("\u202ex", "p, q")),), 1)
    assert str(rule) == r'`a\x1b[2J\nb` in {"p, q", "\u202ex"}'


@pytest.mark.parametrize("seed", range(4))
def test_simplifying_keeps_the_rows(seed):
    rng = np.random.default_rng(seed)
    frame = pl.DataFrame({"x": [0, 0.5, 1, 1.5, 2, 3, None], "c": [*"abcdef", None]}, strict=False)

    def any_condition(column):
        if rng.random() < 0.15:
            op = str(rng.choice(["missing", "present"]))
            return Condition(column, {"x": "number", "c": "category"}[column], op)
        if column == "x":
            test = "number", str(rng.choice(["<", "<=", ">", ">="])), float(rng.integers(3))
        else:
            levels = tuple(rng.choice([*"abcd"], 2, replace=False).tolist())
            test = "category", str(rng.choice(["in", "not in"])), levels
        return Condition(column, *test, bool(rng.integers(2)))

    for column in "xc" * 100:
        conditions = tuple(any_condition(column) for _ in range(rng.integers(1, 5)))
        expected = oracle([Rule(conditions, 1)], frame)
        if any(expected):
            short = simplified(conditions)
            assert len(short) <= (2 if column == "x" else 1)
            assert oracle([Rule(short, 1)], frame) == expected
