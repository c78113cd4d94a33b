"""The commands on many files, on a GPU's code, and on a cluster."""

import io
import os
import signal
import socket
import subprocess
import sys
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import lookalike as la
from lookalike import extras
from tests.cli.running import run
from tests.models.loans import fitted, loans

ROWS = np.random.default_rng(0).integers(0, 3, (60, 4)).astype(np.float32)

needs_dask = pytest.mark.skipif(not extras.installed("dask"), reason="needs the [dask] extra")
needs_torch = pytest.mark.skipif(not extras.installed("torch"), reason="needs the [torch] extra")


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for folder in ("npy", "plain", "lists"):
        Path(folder).mkdir()
    for at, rows in enumerate(np.split(ROWS, [25])):
        np.save(f"npy/{at}.npy", rows)
        pl.DataFrame(rows, list("abcd")).write_parquet(f"plain/{at}.parquet")
        pl.DataFrame({"id": range(len(rows)), "v": rows}).write_parquet(f"lists/{at}.parquet")
    pl.DataFrame({"v": ROWS, "other": -ROWS}).write_parquet("two.parquet")


@pytest.fixture(scope="module")
def scheduler():
    from distributed import LocalCluster

    here = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=2, scheduler_kwargs={"dashboard": False}, **here) as cluster:
        yield cluster.scheduler_address


def result(command):
    done = run(*command.split())
    assert done.code == 0, done.err
    return pl.read_csv(io.StringIO(done.out))


def assert_finds(command, queries=ROWS):
    lines = result(f"search {command} -k 7")
    distances, rows = la.Index(ROWS).search(queries, 7)
    assert lines["row"].to_list() == rows.ravel().tolist()
    np.testing.assert_allclose(lines["distance"], distances.ravel(), 1e-15)


@pytest.mark.parametrize(
    "rows",
    ["npy", "npy/0.npy npy/1.npy", "lists", "plain --raw", "two.parquet --column v"],
)
def test_vectors_in_any_files_are_searched_and_indexed(rows):
    assert_finds(f"{rows} --queries lists")
    assert run("index", *rows.split(), "-o", "out").err.endswith("of 60 rows to out.\n")
    assert_finds("out --queries plain")
    assert_finds("out", None)


def test_queries_are_matched_by_their_columns_names():
    pl.read_parquet("plain").select(*"dcba", note=pl.lit("x")).write_parquet("turned.parquet")
    assert_finds("plain --raw --queries turned.parquet")
    pl.read_parquet("plain").clear().write_parquet("empty.parquet")
    assert result("search npy --queries empty.parquet").shape == (0, 4)


@needs_torch
def test_device():
    assert_finds("npy --device torch-cpu", None)
    run("index", "npy", "-o", "out")
    for rows in ("out", "plain/0.parquet"):
        assert "on torch-cpu" in run("search", rows, "--device", "torch-cpu", "--plan").err
    fitted("late").save("model")
    loans(20, 1).write_parquet("new.parquet")
    here, there = (result(f"predict model new.parquet {x}") for x in ("", "--device torch-cpu"))
    np.testing.assert_allclose(here["probability_yes"], there["probability_yes"], 1e-9)


@needs_dask
def test_search_on_a_cluster(scheduler):
    assert_finds(f"lists --scheduler {scheduler} --queries npy")
    assert_finds(f"plain --raw --scheduler {scheduler}", None)
    run("index", "plain", "--raw", "-o", "out")
    assert_finds(f"out --scheduler {scheduler} --queries plain")
    assert "add --raw" in run("search", "plain/0.parquet", "--scheduler", scheduler).err


@needs_dask
def test_predict_on_a_folder_here_and_on_a_cluster(scheduler):
    fitted("late").save("model")
    Path("new").mkdir()
    for seed in (1, 2):
        loans(30, seed).write_parquet(f"new/{seed}.parquet")
    here = result("predict model new --explain --threshold 0.9")
    assert here.equals(
        result(f"predict model new --explain --threshold 0.9 --scheduler {scheduler}")
    )
    assert here[30:, 1:].equals(result("predict model new/2.parquet --explain --threshold 0.9"))


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("search plain", "add --raw"),
        ("index plain/0.parquet plain/1.parquet -o out", "add --raw"),
        ("index lists --id id -o out", "--id needs a table's columns, in one file"),
        ("index two.parquet -o out", "Name the columns"),
        ("index npy -o npy/1.npy", "is an input"),
        ("search lists -o lists/0.parquet", "among the inputs"),
        ("predict model lists -o lists/new.parquet", "among the inputs"),
        ("search npy --device gpu", "unknown device"),
        pytest.param("search npy --device cuda:99", "is not there", marks=needs_torch),
        ("search npy --workers 2 --device cuda", "either --device or --workers"),
    ],
)
def test_mistakes(command, message):
    done = run(*command.split())
    assert (done.code, done.err.count("\n")) == (1, 1)
    assert message in done.err


@needs_dask
def test_a_scheduler_that_is_not_there():
    import dask

    with socket.socket() as unused, dask.config.set({"distributed.comm.timeouts.connect": "0.2s"}):
        unused.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{unused.getsockname()[1]}"
        done = run("search", "npy", "--scheduler", address)
    assert done.code == 1
    assert address in done.err


@needs_dask
@pytest.mark.skipif(sys.platform == "win32", reason="signals a process group")
def test_ctrl_c_stops_the_workers_that_were_started():
    np.save("many.npy", np.random.default_rng(0).normal(size=(100_000, 4)))
    command = [sys.executable, "-m", "lookalike", "search", "npy", "--queries", "many.npy"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "start_new_session": True}
    with subprocess.Popen([*command, "--workers", "2"], **pipes) as process:
        assert process.stdout.readline() == b"query,rank,row,distance\n"
        os.killpg(process.pid, signal.SIGINT)
        _, said = process.communicate(timeout=120)  # the pipes close only when every worker has
    assert (process.returncode, said.splitlines()[-1]) == (130, b"Stopped.")
    assert b"Traceback" not in said
