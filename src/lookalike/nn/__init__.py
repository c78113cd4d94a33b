"""PyTorch: similarity modules, nets for tables, a trainer and batched prediction."""

from lookalike import extras

extras.require("torch", "lookalike.nn")

from lookalike.nn.history import History  # noqa: E402
from lookalike.nn.nets import SeqOne, TableNet  # noqa: E402
from lookalike.nn.prediction import predict, predict_proba  # noqa: E402
from lookalike.nn.training import train  # noqa: E402
from lookalike.nn.weights import load_weights  # noqa: E402

__all__ = ["History", "SeqOne", "TableNet", "load_weights", "predict", "predict_proba", "train"]
