"""Where a search runs. Only a device other than the CPU imports torch."""

import re
from typing import TYPE_CHECKING, Any

from lookalike import extras
from lookalike.search import inputs
from lookalike.search.metrics import Metric

if TYPE_CHECKING:
    from lookalike.search.gpu import Device

CPU = "cpu"
TORCH_CPU = "torch-cpu"  # the GPU's code, run by torch on the CPU: for checking it, not for speed

MOST_COLUMNS = 2**16  # on a GPU


def device_name(device: Any, rows: Any = None) -> str:
    """The full name of a device that is present. None stands for the one that `rows` are on."""
    if device is None:
        return str(rows.device) if inputs.is_tensor(rows) and rows.is_cuda else CPU
    name = str(device)
    if name == CPU:
        return name
    if not (parts := re.fullmatch(rf"{TORCH_CPU}|cuda(?::(\d+))?", name)):
        raise ValueError(f'unknown device {name!r}; use "cpu", "cuda" or, for instance, "cuda:1"')
    extras.require("torch", f"The device {name!r}")
    if name == TORCH_CPU:
        return name
    import torch

    if not torch.cuda.is_available():
        reason = "finds no GPU" if torch.backends.cuda.is_built() else "was built without CUDA"
        raise ValueError(f"the device {name!r} is not there: torch {torch.__version__} {reason}")
    number, count = int(parts[1] or torch.cuda.current_device()), torch.cuda.device_count()
    if number >= count:
        raise ValueError(f"the device {name!r} is not there: the last GPU is cuda:{count - 1}")
    return f"cuda:{number}"


def open_device(name: str, metric: Metric, width: int, sparse: bool) -> "Device":
    """Rows that only the CPU can search are refused."""
    if sparse or width > MOST_COLUMNS:
        rows = "sparse rows" if sparse else f"rows of over {MOST_COLUMNS:,} columns"
        raise ValueError(f'{rows} cannot be searched on {name}; use device="cpu"')
    from lookalike.search.gpu import Device

    return Device(name, metric)
