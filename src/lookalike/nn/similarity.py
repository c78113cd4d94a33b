"""Search as torch modules.

The engine finds the rows and gives the values. Where a gradient is wanted, the chosen rows alone
are scored again in torch to carry it. An export cannot record the engine, so while a module is
traced it scores all rows in torch instead.
"""

from functools import reduce
from typing import Any

import torch
from torch import Tensor, nn

from lookalike import search
from lookalike.nn import formulas
from lookalike.nn.inputs import as_tensor, check_count, is_traced
from lookalike.search.metrics import resolve


class TopSim(nn.Module):
    """Each row of `x1`'s `n` best cosine similarities in `x2`, and their indices: (rows, n) each.

    With `eps`, a length below it counts as `eps`, as in `torch.cosine_similarity`.
    """

    def __init__(self, n: int = 3, eps: float = 0.0) -> None:
        super().__init__()
        check_count("n", n)
        self.n, self.eps = n, eps

    def forward(self, x1: Any, x2: Any, n: int | None = None) -> tuple[Tensor, Tensor]:
        return _top_similar(x1, x2, self.n if n is None else n, self.eps)


class MaxSimilarity(nn.Module):
    """Each row of `x1`'s best cosine similarity in `x2`: (rows,)."""

    def __init__(self, eps: float = 0.0) -> None:
        super().__init__()
        self.eps = eps

    def forward(self, x1: Any, x2: Any) -> Tensor:
        return _top_similar(x1, x2, 1, self.eps)[0][:, 0]


class NearestToFirst(nn.Module):
    """The row of `X[1:]` that is nearest to `X[0]`, as (distance, index into `X[1:]`).

    For cosine the first value is the similarity.
    """

    def __init__(self, metric: str = "euclidean", p: float | None = None) -> None:
        super().__init__()
        named = resolve(metric, p)
        self.metric, self.p = named.name, named.p

    def forward(self, X: Any) -> tuple[Tensor, Tensor]:
        X = as_tensor(X, "X")
        if not is_traced() and (X.ndim != 2 or len(X) < 2):
            raise ValueError(f"X must be 2 rows or more, and its shape is {tuple(X.shape)}")
        if self.metric == "cosine":
            values, indices = _top_similar(X[:1], X[1:], 1, 0.0)
        else:
            values, indices = self._nearest(X[:1], X[1:])
        return values[0, 0], indices[0, 0]

    def _nearest(self, first: Tensor, rest: Tensor) -> tuple[Tensor, Tensor]:
        def distances(rows: Tensor) -> Tensor:
            return formulas.distance(first.double(), rows.double(), self.metric, self.p)[None]

        if is_traced():
            values, indices = formulas.best(distances(rest), 1, largest=False)
        else:
            values, indices = search.nearest(first.detach(), rest.detach(), 1, self.metric, self.p)
            if _wants_gradient(first):
                values = _with_gradient_of(distances(rest[indices[0]]), values)
        return values.to(_result_dtype(first)), indices


def _top_similar(x1: Any, x2: Any, n: int, eps: float) -> tuple[Tensor, Tensor]:
    queries, rows = as_tensor(x1, "x1"), as_tensor(x2, "x2")
    device = (queries if isinstance(x1, Tensor) else rows).device
    queries, rows = (x.to(device) if x.ndim > 1 else x.to(device)[None] for x in (queries, rows))
    if is_traced():
        cosines = formulas.unit(queries.double(), eps) @ formulas.unit(rows.double(), eps).t()
        values, indices = formulas.best(formulas.bounded(cosines), n, largest=True)
    else:
        values, indices = search.top_similar(queries.detach(), rows.detach(), n, eps=eps)
        if _wants_gradient(queries, rows):
            chosen = formulas.unit(rows[indices].double(), eps)
            cosines = chosen @ formulas.unit(queries.double(), eps)[:, :, None]
            values = _with_gradient_of(cosines[:, :, 0], values)
    return values.to(_result_dtype(queries, rows)), indices


def _wants_gradient(*tensors: Tensor) -> bool:
    return torch.is_grad_enabled() and any(tensor.requires_grad for tensor in tensors)


def _with_gradient_of(scored: Tensor, values: Tensor) -> Tensor:
    return values + (scored - scored.detach())


def _result_dtype(*tensors: Tensor) -> torch.dtype:
    floats = [tensor.dtype for tensor in tensors if tensor.is_floating_point()]
    return reduce(torch.promote_types, floats or [torch.float64])
