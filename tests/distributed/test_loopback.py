"""A cluster that we start is reachable from this machine alone, and reaches out to nothing."""

import os
import subprocess
import sys

import pytest

pytest.importorskip("distributed")

# Runs in every process of the cluster. It notes each address, and stops any other than loopback.
WATCH = """
import os, sys

def watch(event, arguments):
    if event in ("socket.bind", "socket.connect", "socket.sendto") and type(arguments[1]) is tuple:
        with open(os.environ["ADDRESSES"], "a") as file:
            print(os.getpid(), event, arguments[1][0], file=file)
        if arguments[1][0] != "127.0.0.1":
            raise OSError(f"{event} to {arguments[1]}")

sys.addaudithook(watch)
"""

USE = """
import os
from lookalike.distributed import ShardedIndex, connect

os.environ.pop("OMP_NUM_THREADS", None)
with connect(workers=1) as client:
    assert "OMP_NUM_THREADS" not in os.environ  # which Dask sets for its workers
    assert ShardedIndex([[0], [5]]).search([4], 1)[1] == 1
    assert not hasattr(client.cluster.scheduler, "bokeh_application")
"""


def test_every_socket_of_a_local_cluster_is_on_loopback(tmp_path):
    (tmp_path / "sitecustomize.py").write_text(WATCH)
    settings = {"PYTHONPATH": str(tmp_path), "ADDRESSES": str(tmp_path / "addresses")}
    ended = subprocess.run(
        [sys.executable, "-c", USE], env=os.environ | settings, capture_output=True, timeout=300
    )
    used = [line.split() for line in (tmp_path / "addresses").read_text().splitlines()]
    assert {address for _, _, address in used} == {"127.0.0.1"}
    assert (ended.returncode, ended.stderr) == (0, b"")
    binds = [process for process, event, _ in used if event == "socket.bind"]
    assert len(binds) >= 5  # scheduler, nanny, worker and two HTTP servers
    assert len(set(binds)) == 2
