"""Input past a limit, or past the memory there is, gets one message from a process under a cap."""

import json
import subprocess
import sys

import numpy as np
import pytest
import xlsxwriter

from lookalike import memory

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="uses Linux's limits")

REFUSALS = {
    "wide.npy": "16,777,217 columns; the limit is 16,777,216",
    "long.npy -k 70000": "k is 70000",
    "long.npy -k 15 -o out.xlsx": "at most 1,048,576 rows",
    "wide.csv": "20,001 columns, and the limit is 20,000",
    "cell.csv": "a cell of over 131,072 characters",
    "line.csv": "a line of over 32 MB",
    "ragged.csv": "not enough memory: ragged.csv, with 300,002 lines under 500 columns",
    "corner.xlsx": "the limit is 100,000,000 cells",
    "far.xlsx": "not enough memory: far.xlsx, which spans 100,000,000 cells",
    "copies.xlsx": "unpacks to over 2 GB",
    "fewer.xlsx": "not enough memory: fewer.xlsx",
}

# One process answers them all, since starting one costs more than a refusal does.
CAPPED = """
import json, os, resource, sys
os.environ |= dict.fromkeys(["LOOKALIKE_THREADS", "POLARS_MAX_THREADS", "OMP_NUM_THREADS"], "2")
resource.setrlimit(resource.RLIMIT_DATA, (2**31, 2**31))
resource.setrlimit(resource.RLIMIT_CPU, (120, 120))
from tests.cli.running import run
os.chdir(sys.argv[1])
print(json.dumps({case: run("search", *case.split()) for case in sys.argv[2:]}))
"""


def write_workbook(path, column, last_cell=(0, 0)):
    with xlsxwriter.Workbook(path) as book:
        sheet = book.add_worksheet()
        sheet.write_column(0, 0, column)
        sheet.write(*last_cell, "x")


@pytest.fixture(scope="module")
def answers(tmp_path_factory, pytestconfig):
    folder = tmp_path_factory.mktemp("limits")
    np.lib.format.open_memmap(folder / "wide.npy", "w+", np.uint8, (2, 2**24 + 1))
    np.save(folder / "long.npy", np.arange(70_000.0)[:, None])
    (folder / "wide.csv").write_text("a," * 20_000 + "a\n")
    (folder / "cell.csv").write_text("a,b\n1," + "x" * 131_073 + "\n")
    (folder / "line.csv").write_text("a," * 2**24 + "a\n")
    (folder / "ragged.csv").write_text("a," * 499 + "a\n" + "1," * 499 + "1" + "\n" * 300_001)
    write_workbook(folder / "corner.xlsx", [1], (10_000, 9_999))
    write_workbook(folder / "far.xlsx", [1], (9_999, 9_999))
    write_workbook(folder / "copies.xlsx", ["x" * 32_767] * 66_000)
    write_workbook(folder / "fewer.xlsx", ["x" * 32_767] * 20_000)
    before = set(folder.iterdir())
    command = [sys.executable, "-c", CAPPED, folder, *REFUSALS]
    ended = subprocess.run(command, cwd=pytestconfig.rootpath, stdout=subprocess.PIPE, check=True)
    assert set(folder.iterdir()) == before
    return json.loads(ended.stdout)


@pytest.mark.parametrize("case", REFUSALS)
def test_a_refusal_names_its_limit(answers, case):
    code, out, err = answers[case]
    assert (code, out, err.count("Error: ")) == (1, "", 1)
    assert REFUSALS[case] in err


@pytest.mark.parametrize(("cap", "fits"), [("max\n", True), (f"{2**28}\n", False)])
def test_a_containers_cap_counts(tmp_path, monkeypatch, cap, fits):
    (tmp_path / "memory.max").write_text(cap)
    monkeypatch.setattr(memory, "_CAPS", [tmp_path / "memory.max", tmp_path / "absent"])
    assert (memory.ceiling() > 2**28) == fits
    with pytest.raises(MemoryError, match=r"^It would need about 1,048,576\.0 GB, .* Ask less\.$"):
        memory.check_fits(2**50, "It", "Ask less.")
