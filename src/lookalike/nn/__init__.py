"""PyTorch: similarity modules, nets for tables, a trainer and batched prediction."""

# The extra is checked before torch is imported.
# ruff: noqa: E402

from lookalike import extras

extras.require("torch", "lookalike.nn")

from lookalike.nn.history import History
from lookalike.nn.nets import SeqOne, TableNet
from lookalike.nn.prediction import predict, predict_proba
from lookalike.nn.similarity import MaxSimilarity, NearestToFirst, TopSim
from lookalike.nn.training import train
from lookalike.nn.weights import load_weights

__all__ = [
    "History",
    "MaxSimilarity",
    "NearestToFirst",
    "SeqOne",
    "TableNet",
    "TopSim",
    "load_weights",
    "predict",
    "predict_proba",
    "train",
]
