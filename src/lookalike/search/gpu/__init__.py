"""Exact search in torch operations, for a GPU. Importing this package imports torch.

Rows go to the device in **blocks** (`blocks.py`), which stay there if there is room. A **screen**
(`screens.py`) compares a tile of queries with a whole block at low precision. The few pairs that
its bound cannot rule out are **scored** in float64 (`scores.py`), and those near enough come back
to the same collectors that the CPU fills (`device.py`).

No floating-point matrix product is used, so TF32, autocast and torch's settings for reduced
precision in sums change nothing. Every tensor is made with an explicit dtype and device.
"""

from lookalike.search.gpu.device import Device

__all__ = ["Device"]
