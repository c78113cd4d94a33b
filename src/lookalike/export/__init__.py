"""ONNX files that give the library's own answers, in standard operators.

Each kind of object has a function that builds a `Draft`: a graph, and trials that hold the
library's answers to inputs made for it. `files.write` puts a draft in place once it passes them.
"""

# The extra is checked before onnx is imported.
# ruff: noqa: E402

from lookalike import extras

extras.require("onnx", "ONNX export")

from lookalike.export.columns import onnx_inputs
from lookalike.export.exporting import to_onnx
from lookalike.export.files import Exported

__all__ = ["Exported", "onnx_inputs", "to_onnx"]
