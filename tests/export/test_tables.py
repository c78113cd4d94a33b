from datetime import datetime
from functools import cache

import numpy as np
import pytest
from sklearn.tree import DecisionTreeClassifier

import lookalike as la
from lookalike.export import onnx_inputs
from lookalike.models import TableIndex, TableModel
from tests.models.loans import loans, others

NEW = loans(700, seed=1)
NEW = NEW.with_columns(
    NEW["city"].scatter(range(0, 700, 9), "Atlantis").scatter(range(0, 700, 13), None),
    NEW["when"].scatter(range(0, 700, 11), None).scatter(1, datetime(1931, 5, 6, 7)),
    NEW["noise"].scatter([2, 3], [1e300, -1e18]),
)
OPTIONS = {"net": {"epochs": 2}, "seqone": {"epochs": 2}}


@cache
def fitted(target, name):
    if name in OPTIONS:
        pytest.importorskip("torch")
    return la.fit(loans(1200), target, model=name, ignore=others(target), **OPTIONS.get(name, {}))


def by_hand(table):
    """The inputs as the docs describe them, without the library."""
    return {
        "收入": table["收入"].to_numpy(),
        "city": np.array([city or "" for city in table["city"]], object),
        "when": table["when"].to_numpy().astype("M8[s]").astype(np.int64),
        "noise": table["noise"].to_numpy(),
    }


@pytest.mark.parametrize("target", ["late", "grade", "risk"])
@pytest.mark.parametrize("name", ["knn", "net", "seqone", "rules"])
def test_a_model_answers_raw_columns_as_the_library_does(export, name, target):
    if (name, target) == ("rules", "risk"):
        pytest.skip("rules need classes")
    model = fitted(target, name)
    run, tolerance = export(model), 1e-5 if name in OPTIONS else 1e-10
    for table in (NEW, NEW[:1], NEW[:0]):
        prediction, *more = run(**by_hand(table))
        if target == "risk":
            np.testing.assert_allclose(prediction, model.predict(table), tolerance, tolerance)
        else:
            assert prediction.tolist() == model.predict(table).tolist()
            np.testing.assert_allclose(more[0], model.predict_proba(table), tolerance, strict=True)


def test_a_knn_model_names_its_nearest_cases(export):
    model = fitted("late", "knn")
    run, cases = export(model, k=3), model.explain(NEW, k=3)
    assert run.inputs == ["收入", "city", "when", "noise"]
    assert run.outputs == ["prediction", "probabilities", "distances", "indices"]
    *_, distances, indices = run(**onnx_inputs(model, NEW))
    assert indices.ravel().tolist() == cases["row"].to_list()
    np.testing.assert_allclose(distances.ravel(), cases["distance"], 1e-6)


def test_the_threshold_decides_and_is_recorded(export):
    model = TableModel.from_record(fitted("late", "knn").to_record())
    model.threshold = 0.15
    run = export(model)
    assert run.metadata == {
        "columns": {"收入": "number", "city": "category", "when": "date", "noise": "number"},
        "target": "late",
        "task": "binary",
        "classes": ["no", "yes"],
        "positive": "yes",
        "threshold": 0.15,
    }
    prediction, probabilities, *_ = run(**by_hand(NEW))
    assert ((prediction == "yes") == (probabilities[:, 1] >= 0.15)).all()
    assert ((probabilities[:, 1] > 0.15) & (probabilities[:, 1] < 0.5)).any()


def test_text_is_parsed_before_the_graph_and_never_inside_it(export):
    model = fitted("late", "knn")
    run = export(model)
    text = {"收入": ["1,234.5"], "city": ["Lyon"], "when": ["2022/09/01"], "noise": ["0"]}
    inputs = onnx_inputs(model, text)
    assert (inputs["收入"].tolist(), inputs["when"].tolist()) == ([1234.5], [1661990400])
    np.testing.assert_allclose(run(**inputs)[1], model.predict_proba(text))
    for name in ("收入", "when"):
        with pytest.raises(Exception, match="Unexpected input data type"):
            run(**inputs | {name: np.array(text[name], object)})


def test_other_spellings_of_levels_and_gaps(export):
    rng = np.random.default_rng(0)
    codes, cities = rng.integers(3, size=(2, 600))
    table = {
        "bank": np.array(["007", "012", "340"])[codes],
        "prediction": np.array(["Köln", "Lyon", "unknown"])[cities],
        "_0": np.where(rng.random(600) < 0.2, -200, codes + rng.random(600)),
        "y": codes + 2.0 * cities + rng.random(600),
    }
    model = la.fit(table, "y", kinds={"bank": "category"}, reading={"gaps": ["unknown", -200]})
    new = {
        "bank": np.array(["7", "12.0", "0340", "007", "8", "NULL"], object),
        "prediction": np.array(["Ko\u0308ln", " Lyon", "Lyon ", "unknown", "lyon", "N/A"], object),
        "_0": np.array([1, -200, np.nan, 2, -200, 0]),
    }
    run = export(model)
    assert run.outputs[0] == "prediction_"
    expected = model.predict({name: values.tolist() for name, values in new.items()})
    np.testing.assert_allclose(run(**new)[0], expected, 1e-10)


def test_columns_that_the_library_refuses_fail_the_run(export):
    run, inputs = export(fitted("late", "rules")), by_hand(NEW)
    with pytest.raises(Exception, match="one length"):
        run(**inputs | {"noise": np.zeros(701)})
    with pytest.raises(Exception, match="must be finite"):
        run(**inputs | {"noise": np.full(700, np.inf)})


@pytest.mark.parametrize("opset", [11, 17])
def test_mined_rules(export, opset):
    rules = la.mine_rules(loans(3000), "grade", ignore=others("grade"))
    run = export(rules, NEW, opset=opset)
    matches, rule = run(**{name: by_hand(NEW)[name] for name in run.inputs})
    assert set(run.inputs) == {test.column for one in rules for test in one.conditions}
    assert matches.tolist() == rules.matches(NEW).tolist()
    assert rule.tolist() == rules.first_match(NEW).tolist()
    assert [line["class"] for line in run.metadata["rules"]] == [r.label for r in rules]


def test_a_trees_rules_keep_its_float32_thresholds_and_its_gaps(export):
    rows, labels = np.array([[1.0], [2.0], [2.0], [np.nan]]), [0, 1, 1, 0]
    tree = DecisionTreeClassifier().fit(rows, labels)
    run = export(la.tree_rules(tree, rows, labels))
    probes = np.array([1.5, 1.50000001, 1.5000002, np.nan, 9])
    classes = np.array([line["class"] for line in run.metadata["rules"]] + [0])
    assert classes[run(probes)[1]].tolist() == tree.predict(probes[:, None]).tolist()


@pytest.mark.parametrize(
    "options", [{}, {"target": "late"}, {"raw": True, "ignore": ["收入", "city", "when"]}]
)
def test_a_table_index(export, options):
    table = loans(900).drop("risk", "grade", *([] if "target" in options else ["late"]))
    index = TableIndex.build(table, id="case_id", **options)
    distances, indices = export(index, NEW, k=4)(**onnx_inputs(index, NEW))
    lines = index.search(NEW, 4)
    assert indices.ravel().tolist() == lines["row"].to_list()
    np.testing.assert_allclose(distances.ravel(), lines["distance"], 1e-6)


@pytest.mark.filterwarnings("error")
def test_the_made_inputs_raise_no_warning_of_unseen_levels(export):
    assert export(fitted("late", "knn")).outputs[0] == "prediction"
