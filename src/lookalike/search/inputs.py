"""From whatever users pass to arrays that kernels can read, with the errors that say why not."""

import operator
import sys
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from lookalike.kernels import isa
from lookalike.kernels.elements import checker
from lookalike.memory import check_fits
from lookalike.search import threads

Rows = Any  # a 2-D NumPy array of real numbers, or a SciPy `csr_array` in canonical form

MOST_COLUMNS = 2**24  # of dense rows
MOST_RESULTS = 2**32  # distances in one answer

_CHECK_BYTES = 2**20


def is_sparse(data: Any) -> bool:
    return "scipy.sparse" in sys.modules and sys.modules["scipy.sparse"].issparse(data)


def is_tensor(data: Any) -> bool:
    return "torch" in sys.modules and isinstance(data, sys.modules["torch"].Tensor)


def as_array(data: Any, name: str) -> Rows:
    """Real numbers of any shape, in their own dtype, and without a copy where that is possible."""
    if type(data) is not np.ndarray or data.dtype.hasobject:
        if is_sparse(data):
            return as_sparse(data, name)
        data = _unwrapped(data, name)
    kind = data.dtype.kind
    if kind not in "biuf":
        raise TypeError(f"{name} must be real numbers, not {_KINDS.get(kind, data.dtype)}")
    if data.itemsize > 8:
        return data.astype(np.float64)
    return data if data.dtype.isnative else data.astype(data.dtype.newbyteorder())


_KINDS = {"U": "text", "S": "text", "T": "text", "c": "complex ones", "M": "dates"}


def _unwrapped(data: Any, name: str) -> np.ndarray:
    if is_tensor(data):
        if data.is_floating_point() and data.element_size() < 4 and "bfloat" in str(data.dtype):
            data = data.float()
        return data.numpy(force=True)
    if isinstance(data, np.ma.MaskedArray) and np.ma.is_masked(data):
        return np.ma.filled(data.astype(np.float64), np.nan)
    if hasattr(data, "columns") and hasattr(data, "dtypes"):
        return _from_frame(data, name)
    try:
        array = np.asarray(data)
        return array.astype(np.float64) if array.dtype == object else array
    except (TypeError, ValueError, OverflowError) as error:
        raise ValueError(f"{name} must be rows of numbers, all of one width ({error})") from error


def _from_frame(data: Any, name: str) -> np.ndarray:
    import narwhals as nw

    frame = nw.from_native(data, eager_only=True)
    for column, dtype in frame.schema.items():
        if not (dtype.is_numeric() or dtype == nw.Boolean):
            raise TypeError(
                f"{name} must be numbers, but column {column!r} holds {dtype}. "
                "lookalike.tables.TableEncoder turns such a table into numbers."
            )
    array = frame.to_numpy()
    return frame.select(nw.all().cast(nw.Float64)).to_numpy() if array.dtype == object else array


def as_sparse(data: Any, name: str) -> Rows:
    """A float64 CSR array with sorted columns, none repeated and none out of range."""
    from scipy.sparse import csr_array

    if data.dtype.kind not in "biuf":
        raise TypeError(f"{name} must be real numbers, not {data.dtype}")
    if not is_sparse(data):
        data = data.astype(np.float64, copy=False)  # SciPy takes no float16
    rows = csr_array(data.reshape(1, -1) if data.ndim == 1 else data, dtype=np.float64)
    rows.check_format()
    if not rows.has_canonical_format:
        rows = rows.copy()
        rows.sum_duplicates()
    return rows


def as_rows(data: Any, name: str = "rows") -> Rows:
    """At least one row of at least one column."""
    rows = as_array(data, name)
    if rows.ndim and not rows.shape[0]:
        raise ValueError(f"{name} has no rows")
    if rows.ndim != 2:
        hint = " For one column, use reshape(-1, 1)." if rows.ndim == 1 else ""
        raise ValueError(f"{name} must be 2-D (rows, columns), but has shape {rows.shape}.{hint}")
    check_width(rows, name)
    return rows


def as_batch(data: Any, name: str, width: int | None = None, other: str = "rows") -> Rows:
    """Any number of rows. A single vector is a batch of one."""
    rows = as_array(data, name)
    if rows.ndim < 2:
        rows = rows.reshape(1, -1) if rows.size else rows.reshape(0, width or 1)
    if rows.ndim > 2:
        raise ValueError(f"{name} must be 1-D or 2-D, but has shape {rows.shape}")
    if width is None:
        check_width(rows, name)
    elif rows.shape[1] != width:
        raise ValueError(f"widths differ: {rows.shape[1]} columns in {name}, {width} in {other}")
    return rows


def check_width(rows: Rows, name: str) -> None:
    if not rows.shape[-1]:
        raise ValueError(f"{name} has no columns")
    if rows.shape[-1] > MOST_COLUMNS and not is_sparse(rows):
        raise ValueError(f"{name} has {rows.shape[-1]:,} columns; the limit is {MOST_COLUMNS:,}")


def column_names(data: Any) -> list[str] | None:
    names = list(getattr(data, "columns", ()))
    return names if names and all(isinstance(name, str) for name in names) else None


def in_order_of(data: Any, names: list[str] | None) -> Any:
    """A frame that has the same columns in another order is put in the order of `names`."""
    own = column_names(data) if names else None
    return data[names] if names and own and own != names and sorted(own) == sorted(names) else data


def check_finite(rows: Rows, name: str, first: int = 0) -> None:
    """Raise an error that names the first NaN or infinity, counting rows from `first`."""
    if rows.dtype.kind != "f":
        return
    if type(rows) is not np.ndarray:
        bad = np.flatnonzero(~np.isfinite(rows.data))[:1]
        if len(bad):
            row = np.searchsorted(rows.indptr, bad[0], "right") - 1
            raise _not_finite(name, rows.data[bad[0]], first + row, rows.indices[bad[0]])
    elif rows.nbytes <= _CHECK_BYTES or not _all_finite(rows):
        block = max(1, _CHECK_BYTES // rows.shape[1])
        for start in range(0, len(rows), block):
            finite = np.isfinite(rows[start : start + block])
            if not finite.all():
                row, column = np.unravel_index(finite.argmin(), finite.shape)
                raise _not_finite(
                    name, rows[start + row, column], first + start + row, column
                ) from None


def _all_finite(rows: np.ndarray) -> bool:
    """A quick look on every thread. False may only mean that the rows are strided."""
    if not rows.flags.forc:
        return False
    values, all_finite, good = rows.ravel("K"), checker(isa.current(), rows.dtype), []
    threads.in_pieces(
        len(values),
        0.08e-9 * values.itemsize,
        lambda start, stop: good.append(all_finite(values[start:], stop - start)),
    )
    return all(good)


def _not_finite(name: str, value: float, row: Any, column: Any) -> ValueError:
    what = "NaN" if np.isnan(value) else value
    return ValueError(f"{name} holds {what} at row {row}, column {column}; values must be finite")


def copied(rows: Rows) -> Rows:
    """A C-ordered copy, made on every thread."""
    if is_sparse(rows):
        return rows.copy()
    copy = np.empty(rows.shape, rows.dtype)
    threads.in_pieces(
        len(rows),
        0.3e-9 * rows.shape[1] * rows.itemsize,
        lambda start, stop: np.copyto(copy[start:stop], rows[start:stop]),
    )
    return copy


def contiguous(rows: Rows) -> Rows:
    return rows if is_sparse(rows) or rows.flags.c_contiguous else copied(rows)


def checked_k(k: Any, available: int, others: bool = False) -> int:
    if isinstance(k, bool) or not hasattr(k, "__index__"):
        raise TypeError(f"k must be a whole number, not {k!r}")
    if k < 1:
        raise ValueError(f"k must be at least 1, not {k}")
    if k > available:
        rows = (
            f"{max(available, 0)} {'other ' * others}{'row is' if available == 1 else 'rows are'}"
        )
        raise ValueError(f"k is {k}, but only {rows} available")
    return operator.index(k)


def check_result_size(count: int, bytes_each: int = 16) -> None:
    advice = "Ask for fewer rows at a time."
    if count > MOST_RESULTS:
        raise ValueError(
            f"the answer would hold {count:,} distances or more, and the limit is "
            f"{MOST_RESULTS:,}. {advice}"
        )
    check_fits(count * bytes_each, "the answer", advice)


def returning(*given: Any) -> Callable[[np.ndarray], Any]:
    """What to do to a result: tensors in, tensors out, on the first one's device."""
    for data in given:
        if is_tensor(data):
            return partial(sys.modules["torch"].as_tensor, device=data.device)
    return lambda array: array
