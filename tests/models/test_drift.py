import warnings

import polars as pl
import pytest

import lookalike as la
from tests.models.loans import fitted, loans

NEW = loans(200, seed=1)


@pytest.mark.parametrize("city", [pl.col("city").str.to_uppercase(), pl.lit(None, pl.String)])
def test_a_respelt_or_emptied_category_is_named(tmp_path, city):
    fitted("late").save(tmp_path / "a.model")
    with pytest.warns(UserWarning, match=r"column 'city' has .* never saw. It knows 'Köln'"):
        la.load(tmp_path / "a.model").predict(NEW.with_columns(city=city))


def test_scoring_on_the_training_rows_is_named():
    with pytest.warns(UserWarning, match="100 of the first 300 rows equal rows that the model"):
        fitted("late").evaluate(pl.concat([NEW, loans(2000)[:100]]))


def test_new_rows_with_a_few_new_levels_pass_quietly():
    model = fitted("late")
    with warnings.catch_warnings(action="error"):
        model.evaluate(NEW.with_columns(NEW["city"].clone().scatter(range(9), "Oslo")))
