from dataclasses import replace
from datetime import date, datetime, timedelta

import numpy as np
import polars as pl
import pytest
from sklearn.datasets import load_iris
from sklearn.metrics import f1_score, precision_score, recall_score

import lookalike as la
from lookalike.rules import RuleSet, mining
from tests.rules.engines import HOSTILE, assert_same_everywhere, in_duckdb, in_sqlite
from tests.rules.tables import payments

PLANTED = {
    frozenset({"channel = cash", "amount >= 9000"}),
    frozenset({"country is missing", "account age < 20"}),
}


@pytest.fixture(autouse=True)
def short_search(monkeypatch):
    monkeypatch.setattr(mining, "SHAKES", 10)


def parts(rules):
    return {frozenset(str(rule).split(" and ")) for rule in rules}


@pytest.mark.parametrize("noise", [0, 0.01])
def test_planted_rules_come_back_with_no_filler(noise):
    assert parts(la.mine_rules(payments(20_000, noise=noise), "fraud")) == PLANTED


def test_a_sampled_search_finds_them_too(monkeypatch):
    monkeypatch.setattr(mining, "SEARCH_CELLS", 0)
    monkeypatch.setattr(mining, "POLISH_CELLS", 50_000)
    assert parts(la.mine_rules(payments(30_000), "fraud")) == PLANTED


def test_rules_are_chosen_as_a_set():
    """One broad rule has the best F1 alone, and two narrow ones are perfect together."""
    a, b = np.random.default_rng(0).integers(0, 10, (2, 4000))
    y = ((a >= 5) & (b >= 6)) | ((a >= 6) & (b >= 5) & (a < 9))
    rules = la.mine_rules({"a": a, "b": b, "y": y}, "y", max_rules=2)
    assert np.array_equal(rules.matches({"a": a, "b": b}), y)


@pytest.fixture(scope="module")
def blurred():
    rng = np.random.default_rng(1)
    x = rng.normal(size=(24_000, 4))
    risk = 1.5 * x[:, 0] + x[:, 1] * x[:, 2] + rng.logistic(size=len(x)) * 0.6
    frame = pl.from_numpy(x, list("abcd")).with_columns(y=risk > 2.5)
    return frame[:8000], frame[8000:]


def test_limits_hold_and_every_condition_earns_its_place(blurred):
    train, _ = blurred
    rules = la.mine_rules(train, "y", max_rules=3, max_conditions=2, holdout=0)
    assert 2 <= len(rules) <= 3
    for number, rule in enumerate(rules):
        assert len(rule.conditions) <= 2
        for condition in rule.conditions:
            fewer = replace(rule, conditions=tuple(set(rule.conditions) - {condition}))
            without = replace(
                rules, rules=(*rules.rules[:number], fewer, *rules.rules[number + 1 :])
            )
            assert f1_score(train["y"], without.matches(train)) < rules.score.f1 - 0.001


@pytest.mark.parametrize("wanted", [0.6, 0.8])
def test_a_required_precision_carries_over(blurred, wanted):
    train, test = blurred
    said = la.mine_rules(train, "y", min_precision=wanted).matches(test)
    assert precision_score(test["y"], said) > wanted - 0.04
    best_cut = test["a"].to_numpy() > np.quantile(test["a"], 1 - said.mean())
    assert recall_score(test["y"], said) > recall_score(test["y"], best_cut) > 0.15


def test_a_small_noisy_table_promises_no_more_precision_than_it_keeps():
    kept = []
    for seed in range(6):
        rng = np.random.default_rng(seed)
        frame = pl.DataFrame(rng.random((5300, 12)))
        frame = frame.with_columns(y=rng.random(5300) < 0.9 * frame[:, 0].to_numpy() ** 2)
        if rules := la.mine_rules(frame[:300], "y", min_precision=0.55):
            kept.append(rules.evaluate(frame[300:]).score.precision)
    assert len(kept) >= 3
    assert np.median(kept) >= 0.55
    assert min(kept) > 0.55 - 0.04


def test_a_rule_on_a_fixed_date_is_warned_of():
    days = [date(2024, 1, 1) + timedelta(day) for day in range(100)]
    with pytest.warns(UserWarning, match="compare 'day' with a fixed date"):
        la.mine_rules({"day": days, "y": [0] * 70 + [1] * 30}, "y")


def test_the_day_of_a_payment_is_left_out_and_a_birth_date_is_not():
    rng = np.random.default_rng(0)
    paid, born = rng.integers(100, size=1000), rng.integers(20_000, size=1000)
    days = {"paid": np.datetime64("2024-01-01") + paid, "born": np.datetime64("1950-01-01") + born}
    frame = pl.DataFrame({**days, "y": (paid >= 91) | (born >= 18_262)})
    with pytest.warns(UserWarning, match="compare 'born' with a fixed date"):
        assert list(map(str, la.mine_rules(frame, "y"))) == ["born >= 2000-01-01"]
    assert "paid >= 2024-04-01" in map(str, la.mine_rules(frame, "y", fixed_dates=True))


def test_a_time_of_day_stays_one_in_every_form():
    seconds = np.random.default_rng(0).integers(86_400, size=1500)
    night = (seconds >= 22.5 * 3600) | (seconds < 5 * 3600)
    frame = pl.DataFrame({"时刻": pl.Series(seconds * 10**9).cast(pl.Time), "y": night})
    rules = la.mine_rules(frame, "y")
    assert sorted(map(str, rules)) == ["时刻 < 05:00", "时刻 >= 22:30"]
    assert assert_same_everywhere(type(rules).from_json(rules.to_json()), frame) == night.tolist()
    assert la.mine_rules(frame.cast({"时刻": pl.String}), "y").rules == rules.rules


def test_a_duration_is_in_seconds_in_polars_and_sql():
    seconds = np.arange(600)
    frame = pl.DataFrame({"wait": (seconds * 1000).astype("m8[ms]"), "y": seconds > 500})
    rules = la.mine_rules(frame, "y", holdout=0)
    assert list(map(str, rules)) == ["wait > 500"]
    assert frame.select(rules.to_polars()).to_series().to_list() == frame["y"].to_list()
    assert in_duckdb(rules.to_sql(), frame) == frame["y"].to_list()


def test_an_unreachable_precision_gives_no_rule():
    frame = pl.DataFrame({"x": [1, 2] * 200, "y": [0, 0, 0, 1] * 100})
    rules = la.mine_rules(frame, "y", min_precision=0.9)
    assert str(rules) == "No rule found for y = 1"
    assert not any(assert_same_everywhere(rules, frame))
    assert rules.to_frame().shape == (0, 13)


def test_columns_that_say_nothing_give_no_rule():
    assert not la.mine_rules({"x": [1] * 9, "c": ["a"] * 9, "y": [0, 0, 1] * 3}, "y")


def test_scores_come_from_rows_that_were_not_searched():
    """With random labels, only the rows searched could show a lift."""
    rng = np.random.default_rng(0)
    frame = pl.from_numpy(rng.normal(size=(1000, 30))).with_columns(y=rng.random(1000) < 0.1)
    honest, flattered = (la.mine_rules(frame, "y", holdout=share) for share in (0.5, 0))
    assert honest.tally.held_out
    assert honest.tally.totals.sum() in (499, 500)
    assert honest.score.precision_low < 0.1 < flattered.score.precision_low
    assert "1,000 rows they came from" in str(flattered)


def test_a_held_out_row_has_no_copy_among_those_searched():
    rng = np.random.default_rng(0)
    frame = pl.from_numpy(rng.normal(size=(300, 3))).with_columns(y=pl.int_range(300) < 54)
    totals = la.mine_rules(pl.concat([frame] * 7), "y", max_rules=1).tally.totals
    assert totals.tolist() == [7 * (246 // 5), 7 * (54 // 5)]


def test_the_same_seed_gives_the_same_rules_from_any_container(blurred, tmp_path):
    frame = payments(1500, noise=0.05)
    frame.write_csv(tmp_path / "t.csv")
    found = [la.mine_rules(t, "fraud") for t in (frame, frame.to_pandas(), tmp_path / "t.csv")]
    assert len({rules.to_json() for rules in found}) == 1


@pytest.mark.parametrize("seed", range(6))
def test_every_kind_of_column_gives_the_same_rows_everywhere(seed):
    rng, rows = np.random.default_rng(seed), 600
    levels = ["O'Brien", 'a "b"', "现金", "x\\", "'); DROP TABLE t; --", "and"]
    columns = [
        pl.Series(rng.choice(levels, rows)),
        pl.Series(rng.integers(0, 9, rows) / 10, dtype=pl.Float32),
        pl.Series([date(2022, 9, 1) + timedelta(int(n)) for n in rng.integers(0, 40, rows)]),
        pl.Series([datetime(1969, 12, 31) + timedelta(n) for n in rng.uniform(0, 2, rows)]),
        pl.Series(rng.random(rows) < 0.5),
        pl.Series(rng.integers(0, 5, rows) * 1.0),
        pl.Series(np.where(rng.random(rows) < 0.1, np.nan, rng.normal(size=rows))),
    ]
    columns = [column.scatter(rng.choice(rows, 60), None) for column in columns]
    frame = pl.DataFrame(dict(zip(HOSTILE, columns, strict=True)))
    ranks = [c.fill_null(c.drop_nulls()[seed]).rank().to_numpy() / rows for c in columns]
    y = sum(rank > 0.7 for rank in ranks) + (ranks[seed] > 0.5) * 3 >= 5
    kinds = {HOSTILE[5]: "category"}
    rules = la.mine_rules(frame.with_columns(y=y), "y", max_rules=8, kinds=kinds, fixed_dates=True)
    assert HOSTILE[seed] in rules.schema.kinds
    assert any(assert_same_everywhere(rules, frame))


def test_level_sets_and_unseen_levels():
    rng = np.random.default_rng(0)
    city = rng.integers(0, 12, 2000)
    frame = pl.DataFrame({"city": [f"c{n}" for n in city], "y": np.isin(city, [2, 5, 7])})
    assert list(map(str, la.mine_rules(frame, "y"))) == ["city in {c2, c5, c7}"]
    others = la.mine_rules(frame, "y", positive=False)
    assert list(map(str, others)) == ["city not in {c2, c5, c7}"]
    assert others.matches({"city": ["new", "c2", None]}).tolist() == [True, False, False]


def test_a_rare_level_among_thousands_is_found():
    bank = np.random.default_rng(0).integers(0, 3000, 60_000)
    frame = pl.DataFrame({"bank": [f"b{n}" for n in bank], "y": np.isin(bank, [7, 1234])})
    assert list(map(str, la.mine_rules(frame, "y"))) == ["bank in {b1234, b7}"]


def test_many_classes():
    X, y = load_iris(return_X_y=True, as_frame=True)
    frame = pl.from_pandas(X).with_columns(species=np.array(["a", "b", "c"])[y])[:140]
    assert la.mine_rules(frame, "species").target.positive == "c"
    rules = la.mine_rules(frame, "species", every_class=True)
    assert {rule.label for rule in rules} == {"a", "b", "c"}
    assert rules.score.precision > 0.85
    assert_same_everywhere(rules, frame)


def test_ignored_columns_are_never_used_and_progress_ends():
    calls = []
    rules = la.mine_rules(payments(), "fraud", ignore="amount", progress=lambda *c: calls.append(c))
    assert "amount" not in rules.schema.kinds
    assert calls[-1][0] == calls[-1][1]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"target": "Fraud"}, "Did you mean 'fraud'"),
        ({"target": "noise"}, "is a quantity"),
        ({"positive": 2}, "no class"),
        ({"max_rules": 0}, "max_rules is a whole number from 1 to 50"),
        ({"max_conditions": 2.5}, "max_conditions"),
        ({"min_precision": 90}, "min_precision"),
        ({"holdout": 1}, "holdout"),
        ({"positive": 1, "every_class": True}, "not both"),
        ({"ignore": ["amount", "channel", "account age", "country", "noise"]}, "no column"),
    ],
)
def test_mistakes_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        la.mine_rules(payments(100), **{"target": "fraud", **options})


def test_polars_and_sql_know_the_tables_own_spellings():
    cells = {"": 1, " cash": 1, "cash": 1, "card": 0, None: 1, "wire ": 0, "bank": 0}
    frame = pl.DataFrame({"c": [*cells] * 30, "n": 1.0, "y": [*cells.values()] * 30})
    sentinels = pl.DataFrame({"c": "card", "n": [-200.0, -300, 5] * 20, "y": [1, 0, 0] * 20})
    frame = pl.concat([frame, sentinels])
    rules = la.mine_rules(frame, "y", positive=1, gaps=[-200])
    assert set(map(str, rules)) == {"(c = cash or missing)", "n is missing"}
    rules = RuleSet.from_json(rules.to_json())
    expected = frame["y"].cast(pl.Boolean).to_list()
    assert rules.matches(frame).tolist() == expected
    assert frame.select(rules.to_polars()).to_series().to_list() == expected
    for run in (in_sqlite, in_duckdb):
        assert list(map(bool, run(rules.to_sql(), frame))) == expected


def test_levels_with_one_positive_are_not_learned_by_heart():
    rng = np.random.default_rng(0)
    banks = [f"b{n}" for n in rng.integers(0, 5000, 20_000)]
    frame = pl.DataFrame({"bank": banks, "x": rng.integers(0, 500, 20_000)})
    frame = frame.with_columns(y=(pl.col("x") == 0) | pl.Series(rng.random(20_000) < 0.001))
    assert list(map(str, la.mine_rules(frame, "y"))) == ["x <= 0"]
