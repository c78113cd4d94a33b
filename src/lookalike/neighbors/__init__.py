"""scikit-learn's neighbours estimators on the exact engine: change the import and nothing else.

Each class derives from its namesake, which keeps its tags and `isinstance` checks. `base.py` takes
over fitting and searching, `voters.py` says which rows vote and how much, and `supervised.py`
chooses k. The private names that it relies on are `_fit`, `_y` and the parameter constraints.
"""

from lookalike.neighbors.classification import KNeighborsClassifier, RadiusNeighborsClassifier
from lookalike.neighbors.regression import KNeighborsRegressor, RadiusNeighborsRegressor
from lookalike.neighbors.unsupervised import (
    KNeighborsTransformer,
    NearestNeighbors,
    RadiusNeighborsTransformer,
    kneighbors_graph,
    radius_neighbors_graph,
)

__all__ = [
    "KNeighborsClassifier",
    "KNeighborsRegressor",
    "KNeighborsTransformer",
    "NearestNeighbors",
    "RadiusNeighborsClassifier",
    "RadiusNeighborsRegressor",
    "RadiusNeighborsTransformer",
    "kneighbors_graph",
    "radius_neighbors_graph",
]
