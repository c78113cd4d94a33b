import threading

import numpy as np
import polars as pl
import pytest

import lookalike as la
from lookalike.models.fitting import prepare
from lookalike.models.leaks import find_leaks
from lookalike.models.splits import enough_folds
from tests.models.loans import loans, others

LOANS = loans(300).drop(others("late"))


def test_the_same_seed_gives_the_same_model():
    first, again, other = (
        la.fit(LOANS[:60], "late", seed=s).predict_proba(LOANS) for s in (1, 1, 2)
    )
    np.testing.assert_array_equal(first, again)
    assert (first != other).any()


def test_labels_that_are_noise_get_a_held_out_score_of_chance():
    rng = np.random.default_rng(0)
    table = pl.from_numpy(rng.normal(size=(2000, 10))).with_columns(
        shop=rng.integers(500, size=2000).astype(str), y=rng.integers(2, size=2000)
    )
    model = la.fit(table, "y", kinds={"shop": "category"})
    score = model.held_out.scores["roc_auc"]
    assert score.low < 0.5 < score.high
    assert (
        np.abs(model.predict_proba(table.with_columns(pl.col("^col.*$").reverse())) - 0.5).mean()
        < 0.1
    )


def test_groups_are_held_out_whole_and_teach_nothing():
    rng = np.random.default_rng(0)
    customer = rng.integers(200, size=2000)
    traits, label = rng.normal(size=(200, 3)), rng.integers(2, size=200)
    table = pl.from_numpy(traits[customer]).with_columns(customer=customer, y=label[customer])
    # Split by row, each customer's traits would give the label away.
    honest = la.fit(table, "y", group="customer")
    assert honest.held_out["roc_auc"] < 0.7
    assert "customer" not in honest.schema.features
    assert "groups of customer" in str(honest)


def test_oversampled_rows_do_not_flatter_the_score():
    rng = np.random.default_rng(0)
    noise = pl.from_numpy(rng.normal(size=(2000, 4))).with_columns(y=rng.random(2000) < 0.1)
    fitted = la.fit(pl.concat([noise, *[noise.filter("y")] * 5]), "y")
    assert fitted.held_out["roc_auc"] < 0.62
    assert "each with its copies" in str(fitted)


def test_rows_without_a_group_are_each_their_own():
    table = LOANS[:6].with_columns(g=pl.Series(["b", None, "a", None, "b", "a"]))
    assert prepare(table, "late", group="g")[0].groups.tolist() == [1, 2, 0, 3, 1, 0]


@pytest.mark.parametrize("ignore", [[], ["when"]])
def test_the_latest_rows_are_held_out_by_time(ignore, tmp_path):
    table = LOANS.with_columns(pl.col("when").dt.date())
    table.write_csv(tmp_path / "a.csv")
    _, [held], _ = prepare(tmp_path / "a.csv", "late", ignore, time="when")
    assert 60 <= len(held) < 75
    assert table["when"][held].min() > table["when"][np.delete(np.arange(300), held)].max()


def test_folds_cover_the_rows_and_share_a_rare_class_out():
    training, folds, _ = prepare(LOANS.with_columns(late=pl.int_range(300) < 10), "late")
    assert sorted(np.concatenate(folds)) == list(range(300))
    assert [training.y[fold].sum() for fold in folds] == [2] * 5


@pytest.mark.parametrize(
    ("rows", "positives", "trials"), [(1000, 500, 2), (5000, 50, 3), (5000, 500, 1)]
)
def test_more_folds_are_tried_for_few_rows_or_positives(rows, positives, trials):
    training, folds, _ = prepare({"x": np.zeros(rows), "y": np.arange(rows) < positives}, "y")
    assert len(enough_folds(training, folds)) == trials


@pytest.mark.parametrize(
    ("target", "leak"),
    [
        ("late", pl.col("late").replace({"yes": "chased", "no": "paid"})),
        ("late", pl.when(pl.col("late") == "yes").then(pl.col("noise"))),
        ("late", (pl.col("late") == "no") * 9 + pl.col("noise")),
        ("grade", pl.col("grade").replace_strict({"A": 5, "B": 1, "C": 3}) + pl.col("noise") / 9),
        ("risk", pl.col("risk").exp()),
    ],
)
def test_a_column_that_gives_the_target_away_is_named(target, leak):
    table = loans(1000).drop(others(target))
    assert find_leaks(prepare(table, target)[0]) == []
    assert [
        found.column for found in find_leaks(prepare(table.with_columns(后=leak), target)[0])
    ] == ["后"]


def test_fit_warns_of_a_leak_and_keeps_it():
    with pytest.warns(UserWarning, match="'copy' alone nearly gives the target away"):
        model = la.fit(LOANS[:60].with_columns(copy="late"), "late")
    assert model.leaks[0].score == 1


@pytest.mark.parametrize(
    "table",
    [
        {"x": [1, 2, 3, 4, 5], "y": [0, 0, 0, 0, 1]},
        {"x": [1] * 6, "z": [None] * 6, "y": ["a", "b", "c", "a", "b", "a"]},
        {"x": [1e308, -1e308, 0, 1, None, 5e-324], "y": [0.5] * 4 + [1.5, 2.5]},
        {"x": ["a", "b", None] * 2, "y": [1.5e90, 2e90, 0.5, 1e90, 2e90, 0.25]},
    ],
)
@pytest.mark.filterwarnings("error")
def test_tiny_and_degenerate_tables_fit(table):
    model = la.fit(table, "y")
    assert model.results(table, 2).drop_nans().height == len(table["y"])
    assert np.isfinite(list(model.held_out.values())).all()


@pytest.mark.parametrize(
    ("table", "options", "message"),
    [
        (LOANS, {"target": "Late "}, "Did you mean 'late'"),
        (LOANS, {"model": "svm"}, "no model 'svm'"),
        (LOANS, {"ignore": "nose"}, "Did you mean 'noise'"),
        (LOANS, {"time": "when", "group": "city"}, "not by both"),
        (LOANS, {"time": "收入"}, "empty in row 7"),
        (LOANS.with_columns(day=1), {"time": "day"}, "same 'day'"),
        (LOANS.with_columns(g=1), {"group": "g"}, "one group"),
        (LOANS, {"k": 0}, "at least 1"),
        (LOANS.with_columns(late=pl.col("noise") * 1e200), {}, "Rescale"),
        (LOANS[:3], {}, "at least 5 rows"),
        (LOANS.select("case_id", "late"), {}, "no column is left"),
        (loans(1200), {"target": "case_id"}, "1,200 classes"),
    ],
)
def test_mistakes_get_a_clear_error(table, options, message):
    with pytest.raises(ValueError, match=message):
        la.fit(table, **{"target": "late", **options})


def test_an_unknown_option_is_named():
    with pytest.raises(TypeError, match="'knn' does not take 'epochs'"):
        la.fit(LOANS, "late", epochs=3)


def test_an_interruption_stops_every_thread():
    def interrupt(done, total):
        if done > total / 10:
            raise KeyboardInterrupt

    before = set(threading.enumerate())
    with pytest.raises(KeyboardInterrupt):
        la.fit(LOANS, "late", progress=interrupt)
    assert set(threading.enumerate()) <= before


def test_an_ignored_column_of_numbers_can_be_the_time(tmp_path):
    LOANS.with_columns(step=pl.int_range(300)).write_csv(tmp_path / "a.csv")
    _, [held], _ = prepare(tmp_path / "a.csv", "late", ["step"], time="step")
    assert held.tolist() == list(range(240, 300))


def test_the_target_cannot_be_the_group():
    with pytest.raises(ValueError, match="by the target 'late' itself"):
        prepare(LOANS, "late", group="late")
