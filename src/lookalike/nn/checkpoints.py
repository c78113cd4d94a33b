"""All that a training run needs to go on from the end of an epoch, kept in one file."""

import math
import time
import zlib
from dataclasses import asdict
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from lookalike import storage
from lookalike.nn import weights
from lookalike.nn.history import History
from lookalike.nn.weights import State

WRITE_SECONDS = 1.0  # epochs that end sooner than this after a write are not written at once
HASHED_ROWS = 4096


class Checkpoint:
    """A file that holds the last whole epoch of one run, which `identity` describes."""

    def __init__(self, path: storage.StrPath, identity: dict[str, Any]) -> None:
        self.path = Path(path)
        self.identity = identity
        self.unwritten: storage.Record | None = None
        self.written_at = -math.inf
        if not self.path.parent.is_dir():
            raise FileNotFoundError(f"cannot write {path}: its folder does not exist")

    def resume(self, latest: State, optimizer: State) -> tuple[History, State]:
        """Fill the module's and the optimizer's tensors. Give the history and the best weights."""
        record = weights.read_checkpoint(self.path)
        with storage.reading(self.path):
            changed = [k for k, value in self.identity.items() if record.meta["run"][k] != value]
            history = History(**record.meta["history"])
            if not math.isfinite(history.best + history.seconds[-1]):
                raise ValueError("its history is not finite")
            states = {
                name: weights.from_record(record.parts[name])
                for name in ("latest", "optimizer", "best")
            }
        if changed:
            raise ValueError(
                f"{self.path} is the checkpoint of a run with other {' and '.join(changed)}. "
                "Name another file, or pass resume=False to start again and replace it."
            )
        weights.assign(latest, states["latest"])
        weights.assign(optimizer, states["optimizer"])
        return history, states["best"]

    def update(self, history: History, latest: State, optimizer: State, best: State) -> None:
        states = {"latest": latest, "optimizer": optimizer, "best": best}
        self.unwritten = storage.Record(
            weights.CHECKPOINT,
            {"run": self.identity, "history": asdict(history)},
            parts={name: weights.to_record(state) for name, state in states.items()},
        )
        if time.monotonic() - self.written_at >= WRITE_SECONDS:
            self.flush()

    def flush(self) -> None:
        if self.unwritten is not None:
            storage.save(self.path, self.unwritten)
            self.unwritten, self.written_at = None, time.monotonic()


def fingerprint(*tensors: Tensor) -> int:
    """A checksum of the tensors' values, whatever their dtype, layout and device."""
    checksum = 0
    for tensor in tensors:
        for block in tensor.split(HASHED_ROWS):
            checksum = zlib.crc32(block.to("cpu", torch.float64).contiguous().numpy(), checksum)
    return checksum
