from datetime import date

import polars as pl
import pytest

import lookalike as la
from lookalike.rules import RuleSet
from tests.cli.running import run
from tests.rules.engines import in_sqlite
from tests.rules.tables import payments

CHINESE = {"amount": "金额", "channel": "渠道", "fraud": "欺诈"}


@pytest.fixture
def table(tmp_path):
    path = tmp_path / "付款.csv"
    path.write_bytes(payments(1500).rename(CHINESE).write_csv().encode("gbk"))
    return path


def test_rules_print_and_a_tree_is_drawn(table, tmp_path):
    done = run("rules", table, "--target", "欺诈", "--svg", tmp_path / "tree.svg")
    assert done.code == 0
    assert done.out.startswith("2 rules for 欺诈 = 1, scored on 299 held-out rows")
    assert "渠道 = cash" in done.out
    assert "金额" in (tmp_path / "tree.svg").read_text("utf-8")


def test_a_rows_own_date_is_tested_only_on_request(tmp_path):
    days = pl.date_range(date(2023, 1, 1), date(2024, 6, 30), eager=True)
    table = {"date": days, "n": [day.day for day in days], "late": days > date(2024, 4, 1)}
    la.write_table(table, tmp_path / "days.csv")
    command = ("rules", tmp_path / "days.csv", "--target", "late")
    assert "date >" not in run(*command).out
    assert "date >" in run(*command, "--fixed-dates").out


def test_sql_alone_goes_to_standard_output(table):
    done = run("rules", table, "--target", "欺诈", "--sql")
    frame = la.read_table(table)
    assert list(map(bool, in_sqlite(done.out, frame))) == frame["欺诈"].cast(pl.Boolean).to_list()
    assert "precision" in done.err


def test_many_classes_get_rules_for_each(tmp_path):
    path = tmp_path / "t.csv"
    pl.DataFrame({"x": [1, 2, 3] * 40, "y": [*"abc"] * 40}).write_csv(path)
    done = run("rules", path, "--target", "y", "--sql")
    assert in_sqlite(done.out, pl.DataFrame({"x": [3, 1, 2]})) == [*"cab"]
    assert run("rules", path, "--target", "y", "--positive", "b").out.startswith("1 rule for y = b")


def test_rules_are_saved_by_extension(table, tmp_path):
    for name in ("r.json", "r.lookalike", "r.xlsx"):
        assert (
            run("rules", table, "--target", "欺诈", "--max-rules", "1", "-o", tmp_path / name).code
            == 0
        )
    (rule,) = RuleSet.from_json((tmp_path / "r.json").read_text("utf-8"))
    assert la.load(tmp_path / "r.lookalike").rules == (rule,)
    assert la.read_table(tmp_path / "r.xlsx")["conditions"].to_list() == [str(rule)]


def test_a_rules_model_is_fitted_and_explains(table, tmp_path):
    model = tmp_path / "m.model"
    assert run("fit", table, "--target", "欺诈", "--model", "rules", "-o", model).code == 0
    assert "渠道 = cash" in run("predict", model, table, "--explain").out


def test_a_report_is_written(table, tmp_path):
    path = tmp_path / "r.html"
    assert run("report", table, "--target", "欺诈", "--model", "rules", "-o", path).code == 0
    assert "<title>欺诈 in 付款.csv</title>" in path.read_text("utf-8")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--target", "fraud"], "no column 'fraud'"),
        (["--target", "noise"], "is a quantity"),
        (["--target", "欺诈", "--min-precision", "80"], "at most 1"),
        (["--target", "欺诈", "--dialect", "hive"], "dialects"),
    ],
)
def test_a_mistake_gets_one_message(table, arguments, message):
    done = run("rules", table, *arguments)
    assert (done.code, done.out) == (1, "")
    assert message in done.err


def test_sql_is_saved(table, tmp_path):
    done = run("rules", table, "--target", "欺诈", "--sql", "-o", tmp_path / "rules.sql")
    assert (tmp_path / "rules.sql").read_text("utf-8") == done.out


@pytest.mark.parametrize("option", ["-o", "--svg"])
def test_a_wrongly_named_output_is_refused_before_the_work(tmp_path, option):
    done = run("rules", tmp_path / "absent.csv", "--target", "y", option, tmp_path / "a.png")
    assert (done.code, "the name must end in .s" in done.err) == (1, True)
