"""`lookalike search`, `index` and `info`."""

import io
import re
import shlex
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from rich.cells import cell_len
from scipy.spatial.distance import cdist

import lookalike as la
from lookalike.cli import answers
from lookalike.cli.app import COMMANDS
from tests.cli.running import run

VECTORS = np.random.default_rng(0).normal(size=(50, 4))
TABLE = """单号,金额,城市,at,标签
007,10.5,北京,09:00,0
008,11,北京,09:30,0
009,900,上海,23:00,1
010,950,上海,22:00,1
"""


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TERM", "dumb")  # so that every escape code would be a user's
    np.save("rows.npy", VECTORS)
    np.save("queries.npy", VECTORS[:7] + 0.1)
    pl.DataFrame(VECTORS, list("abcd")).write_csv("rows.csv")
    pl.DataFrame(VECTORS[:7] + 0.1, list("abcd")).select(list("dcba")).write_parquet(
        "queries.parquet"
    )
    Path("table.csv").write_text(TABLE, "gbk")


def result(*arguments):
    done = run("search", *arguments)
    assert done.code == 0, done.err
    return pl.read_csv(
        io.StringIO(done.out), schema_overrides={"单号": pl.String} if "单号" in done.out else None
    )


@pytest.mark.parametrize(
    ("rows", "queries"),
    [
        (["rows.npy"], "queries.npy"),
        (["rows.csv", "--raw"], "queries.npy"),
        (["rows.csv", "--raw"], "queries.parquet"),
    ],
)
@pytest.mark.parametrize("saved", [False, True])
def test_vectors_agree_with_scipy_in_any_batches(monkeypatch, rows, queries, saved):
    monkeypatch.setattr(answers, "MOST_BATCH_QUERIES", 3)
    rows = [*rows, "--p", 3]
    if saved:
        assert run("index", *rows, "-o", "rows.index").code == 0
        assert isinstance(la.load("rows.index"), la.Index)
        rows = ["rows.index"]
    found = result(*rows, "--queries", queries, "-k", 2)
    expected = cdist(VECTORS[:7] + 0.1, VECTORS, "minkowski", p=3)
    assert found.columns == ["query", "rank", "row", "distance"]
    assert found.select("query", "rank").rows() == [(q, rank) for q in range(7) for rank in (1, 2)]
    assert found["row"].to_list() == expected.argsort()[:, :2].ravel().tolist()
    np.testing.assert_allclose(found["distance"], np.sort(expected)[:, :2].ravel(), 1e-12)


def test_without_queries_each_row_is_one(monkeypatch):
    monkeypatch.setattr(answers, "MOST_BATCH_QUERIES", 16)
    nearest = cdist(VECTORS, VECTORS).argsort()[:, 1]
    assert result("rows.npy", "-k", 1)["row"].to_list() == nearest.tolist()
    assert (
        result("rows.npy", "-k", 1, "--row", 9, "--row", 2)["row"].to_list()
        == nearest[[9, 2]].tolist()
    )


def test_removed_rows_keep_the_others_numbers():
    index = la.Index([[0], [1], [5], [6]])
    index.remove([1])
    index.save("rows.index")
    assert result("rows.index", "-k", 1).rows() == [(0, 1, 2, 5), (2, 1, 3, 1), (3, 1, 2, 1)]


def test_a_table_is_scaled_and_says_so():
    done = run(
        "search", "table.csv", "--id", "单号", "--like", "009", "--ignore", "标签", "--brief"
    )
    assert done.out.splitlines()[0] == "query,rank,row,distance,query_单号,单号"
    assert done.out.splitlines()[1].endswith(",009,010")
    assert len(done.out.splitlines()) == 4
    assert "put on a common scale" in done.err
    assert "categories: 城市" in done.err


def test_a_saved_table_reads_queries_by_its_kinds():
    assert (
        run("index", "table.csv", "--id", "单号", "--target", "标签", "-o", "table.index").code == 0
    )
    Path("new.csv").write_text("城市;at;金额\n上海;23:10;901,5\n", "utf-16")
    found = result("table.index", "--queries", "new.csv", "-k", 2)
    assert (sorted(found["单号"]), found["query_金额"][0]) == (["009", "010"], 901.5)
    assert "901.5" in run("search", "table.index", "--queries", "new.csv", terminal=True).out


@pytest.mark.parametrize("extension", ["csv", "tsv", "xlsx", "parquet"])
def test_the_output_goes_by_extension(extension):
    done = run("search", "table.csv", "-k", 1, "-o", f"out.{extension}")
    assert (done.code, done.out) == (0, "")
    assert la.read_table(f"out.{extension}")["单号"].to_list() == ["008", "007", "010", "009"]


def test_a_terminal_gets_the_query_above_its_neighbours():
    lines = run("search", "table.csv", "--row", 2, "-k", 1, terminal=True).out.strip().splitlines()
    assert lines[0].split()[:4] == ["rank", "row", "distance", "单号"]
    assert (lines[1].split()[:3], lines[2].split()[:2]) == (["query", "2", "009"], ["1", "3"])
    assert len({cell_len(line) for line in lines}) == 1


def test_a_terminal_gets_only_the_first_queries():
    done = run("search", "rows.npy", terminal=True)
    assert len(done.out.splitlines()) == 101
    assert "first 10 queries" in done.err


def test_users_text_is_inert():
    Path("odd.csv").write_text('[red]a\x1b[2J,x\n[/b]\x1b]0;t\x07,1\n"=1\n+1",2\n', "utf-8")
    shown = run("search", "odd.csv", "--row", 0, terminal=True)
    assert "\x1b" not in shown.out + shown.err
    assert r"[/b]\x1b]0;t\x07" in shown.out
    assert r"=1\n+1" in shown.out
    assert "'=1" in run("search", "odd.csv", "--row", 0).out


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("search nowhere.csv", "nowhere.csv: No such file"),
        ("search .", "the folder"),
        ("search rows.npy --row 50", "no row 50 among the 50"),
        ("search rows.npy --row 99999999999999999999", "no row"),
        ("search rows.npy -k 50", "k is 50, and each row has 49 others"),
        ("search rows.npy --metric taxi", "taxi"),
        ("search rows.npy --id a", "--id needs a table"),
        ("search rows.npy --like a", "--like needs a table"),
        ("search rows.npy --row 1 --queries rows.npy", "either"),
        ("search rows.npy --queries table.csv", ""),
        ("search table.csv --queries rows.csv", "no column"),
        ("search table.csv --queries queries.npy --ignore at", "shape (7, 4)"),
        ("search table.csv --ignore 金", "no column '金'"),
        ("search table.csv --kind 金额", "--kind takes"),
        ("search table.csv --id 单号 --like 1", "no row has the 单号 '1'"),
        ("search table.csv -o table.csv", "is an input"),
        ("search table.csv -o out.json", "must end in"),
        ("search table.csv -o no/out.csv", "does not exist"),
        ("index rows.npy -o rows.npy", "is an input"),
    ],
)
def test_a_mistake_gets_one_message_and_changes_nothing(arguments, message):
    before = {path: path.read_bytes() for path in Path().iterdir()}
    done = run(*arguments.split())
    assert (done.code, done.out, done.err.count("Error: ")) == (1, "", 1)
    assert message in done.err.splitlines()[-1]
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_a_saved_index_keeps_its_settings():
    run("index", "rows.npy", "-o", "rows.index")
    assert "--metric was settled" in run("search", "rows.index", "--metric", "cosine").err


def test_a_pickled_array_is_not_loaded():
    np.save("objects.npy", np.array([{}, {}]), allow_pickle=True)
    assert "not a .npy file of numbers" in run("search", "objects.npy").err


def test_ctrl_c_is_clean(monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(answers, "own_neighbours", interrupt)
    assert run("search", "rows.npy", "-o", "out.csv") == (130, "", "Stopped.\n")
    assert not list(Path().glob("*out*"))


@pytest.mark.skipif(sys.platform == "win32", reason="sends a signal")
def test_a_terminated_run_leaves_no_draft():
    program = """
import signal
from lookalike.cli import answers, main
answers.own_neighbours = lambda *_: signal.raise_signal(signal.SIGTERM)
main()
"""
    before = set(Path().iterdir())
    ended = subprocess.run([sys.executable, "-c", program, "search", "rows.npy", "-o", "out.xlsx"])
    assert (ended.returncode, set(Path().iterdir())) == (128 + signal.SIGTERM, before)


@pytest.mark.parametrize("command", COMMANDS)
def test_help_has_an_example_that_the_command_accepts(command, monkeypatch):
    monkeypatch.setenv("COLUMNS", "200")
    example = re.search(f"Example: lookalike ({command}.*)", run(command, "--help").out)[1]
    done = run(*shlex.split(example))
    assert done.code == 0 or "No such file" in done.err


def test_a_closed_pipe_is_clean_and_a_search_is_lean():
    np.save("many.npy", np.random.default_rng(0).normal(size=(20_000, 4)))
    program = """
import sys
from lookalike.cli import main
try:
    main(["search", "many.npy"])
finally:
    assert not {"sklearn", "torch"} & set(sys.modules)
"""
    with subprocess.Popen([sys.executable, "-c", program], stdout=-1, stderr=-1) as process:
        assert process.stdout.readline() == b"query,rank,row,distance\n"
        process.stdout.close()
        assert b"Error" not in process.stderr.read()
    assert process.returncode == 0


def test_help_loads_nothing_heavy():
    program = """
import sys
sys.modules.update(dict.fromkeys(["numpy", "numba", "polars", "sklearn", "torch"]))
from lookalike.cli import main
main(["search", "--help"])
"""
    assert (
        b"Example" in subprocess.run([sys.executable, "-c", program], stdout=-1, check=True).stdout
    )


def test_info():
    done = run("info")
    assert done.code == 0
    assert all(
        fact in done.out for fact in (la.__version__, "instruction set", "threads", "[onnx]")
    )
