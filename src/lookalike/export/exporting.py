"""`to_onnx`: from any object to the function that drafts its graph."""

import inspect
import operator
import warnings
from collections.abc import Callable
from pkgutil import resolve_name
from typing import Any

import onnx

from lookalike import storage
from lookalike.export.checking import Draft
from lookalike.export.files import Exported, write
from lookalike.progress import Progress

OPSET, OLDEST_OPSET = 17, 11

# By name, so that an export imports only what its object has already imported.
DRAFTS = {
    "lookalike.search.index.Index": "vectors:index_draft",
    "lookalike.neighbors.base.Searching": "estimators:estimator_draft",
    "sklearn.pipeline.Pipeline": "estimators:pipeline_draft",
    "lookalike.models.model.TableModel": "tables:model_draft",
    "lookalike.models.table_index.TableIndex": "tables:table_index_draft",
    "lookalike.rules.ruleset.RuleSet": "rules:rules_draft",
    "torch.nn.modules.module.Module": "modules:module_draft",
}


def to_onnx(
    model: Any,
    path: storage.StrPath,
    example: Any = None,
    *,
    k: int | None = None,
    dtype: Any = None,
    opset: int = OPSET,
    progress: Progress = False,
) -> Exported:
    """Write an index, a fitted estimator, a table model, a rule set or a torch module as ONNX.

    The file is run in onnxruntime and compared with `model` before it is put in place. If an
    answer differs, or something cannot be exported, a `ValueError` names it and nothing is written.

    Args:
        example: Inputs of your own for that comparison: rows, a table, or a tuple of tensors.
            Only a torch module that is not from `lookalike.nn` needs one.
        k: How many neighbours to return: by default 10 from an index, and 5 from a "knn" model.
        dtype: Of a matrix input, float32 or float64. By default, that of the fitted rows.
        opset: From 11. The IR version is the oldest that has this opset.
    """
    newest = onnx.defs.onnx_opset_version()
    if not OLDEST_OPSET <= operator.index(opset) <= newest:
        raise ValueError(f"opset is a number from {OLDEST_OPSET} to {newest}, not {opset}")
    make, kind = _drafter(model), type(model).__name__
    options = {name: given for name, given in {"k": k, "dtype": dtype}.items() if given is not None}
    if unused := options.keys() - inspect.signature(make).parameters:
        raise ValueError(f"{' and '.join(sorted(unused))} cannot be set for this {kind}")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # the probes are odd on purpose, and torch's tracer wary
        draft = make(model, opset, progress, example, **options)
    return write(draft, kind, path)


def _drafter(model: Any) -> Callable[..., Draft]:
    for base in type(model).__mro__:
        if name := DRAFTS.get(f"{base.__module__}.{base.__name__}"):
            return resolve_name(f"lookalike.export.{name}")
    raise TypeError(
        f"{type(model).__module__}.{type(model).__name__} cannot be exported. `to_onnx` takes an "
        "Index, an estimator from lookalike.neighbors or a pipeline that ends in one, a table "
        "model, a table index, a rule set or a torch module."
    )
