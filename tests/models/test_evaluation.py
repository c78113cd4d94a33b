from xml.etree import ElementTree

import numpy as np
import pytest
from sklearn import metrics
from sklearn.linear_model import LogisticRegression

from lookalike.models.charts import draw_curves
from lookalike.models.decision import Decision
from lookalike.models.evaluation import Evaluation, short
from lookalike.tables import Target

BINARY = Target("y", "binary", ("no", "yes"), "yes")


def binary(rows, seed=0, shift=-1.0):
    rng = np.random.default_rng(seed)
    chance = 1 / (1 + np.exp(-shift - 2 * rng.normal(size=rows)))
    return (rng.random(rows) < chance).astype(int), np.c_[1 - chance, chance]


def judged(y, scores):
    return Evaluation.of(BINARY, y, scores, scores.argmax(1), 0)


@pytest.mark.parametrize("decimals", [1, 9])
def test_two_classes_agree_with_scikit_learn(decimals):
    y, scores = binary(3000)
    scores = scores.round(decimals)
    found, said = judged(y, scores), scores.argmax(1)
    assert dict(found) == pytest.approx(
        {
            "roc_auc": metrics.roc_auc_score(y, scores[:, 1]),
            "average_precision": metrics.average_precision_score(y, scores[:, 1]),
            "f1": metrics.f1_score(y, said),
            "precision": metrics.precision_score(y, said),
            "recall": metrics.recall_score(y, said),
            "balanced_accuracy": metrics.balanced_accuracy_score(y, said),
            "accuracy": metrics.accuracy_score(y, said),
        }
    )
    np.testing.assert_array_equal(found.confusion, metrics.confusion_matrix(y, said))
    baselines = [score.baseline for score in found.scores.values()]
    assert baselines == pytest.approx([0.5, y.mean(), 0, 0, 0, 0.5, 1 - y.mean()])
    for curve, area in (("roc", "roc_auc"), ("precision_recall", "average_precision")):
        assert metrics.auc(*found.curves[curve]) == pytest.approx(found[area], abs=0.005)


def test_many_classes_agree_with_scikit_learn():
    rng = np.random.default_rng(0)
    scores = rng.dirichlet([1, 0.5, 0.2], 900)
    y, said = rng.multinomial(1, scores).argmax(1), scores.argmax(1)
    found = Evaluation.of(Target("y", "multiclass", (0, 1, 2)), y, scores, said, 0)
    assert dict(found) == pytest.approx(
        {
            "roc_auc": metrics.roc_auc_score(y, scores, multi_class="ovr"),
            "average_precision": metrics.average_precision_score(y, scores),
            "f1": metrics.f1_score(y, said, average="macro"),
            "balanced_accuracy": metrics.balanced_accuracy_score(y, said),
            "accuracy": metrics.accuracy_score(y, said),
        }
    )


def test_regression_agrees_with_scikit_learn():
    y, error = np.random.default_rng(0).normal(size=(2, 3000))
    y, said = 1e9 + y, 1e9 + y + error / 2
    found = Evaluation.of(Target("y", "regression"), y, said, said, 1e9 + 1)
    expected = (metrics.r2_score, metrics.root_mean_squared_error, metrics.mean_absolute_error)
    assert list(found.values()) == pytest.approx([score(y, said) for score in expected])
    assert found.scores["r2"].baseline == pytest.approx(metrics.r2_score(y, y * 0 + 1e9 + 1))
    assert "true" in draw_curves({"knn": found})


def test_intervals_are_as_wide_as_scores_vary():
    runs = [judged(*binary(300, seed)) for seed in range(25)]
    for name in runs[0]:
        values, low, high, _ = np.array([run.scores[name] for run in runs]).T
        assert np.mean(high - low) == pytest.approx(3.92 * values.std(), rel=0.4), name


def test_rows_of_one_class_get_the_scores_that_exist():
    y, scores = binary(50)
    found = judged(y * 0, scores)
    assert found.headline == "accuracy"
    assert "roc_auc" not in found


def test_curves_are_svg_in_which_names_stay_text(tmp_path):
    found = judged(*binary(200))
    root = ElementTree.fromstring(draw_curves({"<b>&": found, "net": found}))
    assert f"<b>&: ROC AUC {found['roc_auc']:.3f}" in "".join(root.itertext())
    with pytest.raises(ValueError, match=r"\.svg"):
        found.save(tmp_path / "curves.png")


def test_calibration_is_platt_scaling():
    y, true = binary(20_000)
    bent = true**3 * [1, 4] / (true**3 @ [1, 4])[:, None]
    logit = np.log(bent[:, 1:] / bent[:, :1])
    platt = LogisticRegression(C=np.inf).fit(logit, y).predict_proba(logit)
    np.testing.assert_allclose(Decision.fit(BINARY, bent, y).probabilities(bent), platt, atol=0.005)


def test_the_threshold_has_the_best_f1_when_positives_are_rare():
    y, scores = binary(5000, shift=-5)
    decision = Decision.fit(BINARY, scores, y)
    precision, recall, _ = metrics.precision_recall_curve(y, scores[:, 1])
    best = np.max(2 * precision * recall / (precision + recall + 1e-12))
    assert metrics.f1_score(y, decision.classes(decision.probabilities(scores))) == pytest.approx(
        best
    )
    assert Decision.fit(BINARY, *binary(500)[::-1]).threshold == 0.5


@pytest.mark.parametrize(
    ("number", "text"),
    [(2.2e-16, "0.000"), (-6.6e-5, "0.000"), (-0.107, "-0.107"), (0.00012345, "0.0001234")],
)
def test_figures_read_short(number, text):
    assert short(number) == text
