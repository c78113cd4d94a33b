"""The one file format: named arrays and JSON, written atomically and mapped on load.

A file is an uncompressed zip archive, so `numpy.load` and `unzip` read it too. It holds the
format's version, one `.npy` member an array (each on a 64-byte boundary), and last a JSON manifest
that names them. Nothing is pickled.
"""

import json
import math
import mmap
import os
import secrets
import shutil
import struct
import zipfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from tokenize import TokenError
from typing import IO, Any

import numpy as np

StrPath = str | os.PathLike[str]

FORMAT_VERSION = 1
SIGNATURE = "lookalike-format"
MANIFEST = "manifest.json"
ALIGNMENT = 64
NUMBER_KINDS = "biuf"

_LOCAL_HEADER = struct.Struct("<26xHH")  # ends with the lengths of the name and the extra field
_ZIP64_FIELD_BYTES = 20
_PADDING_FIELD = struct.Struct("<HH")
_PADDING_ID = 0xD935


@dataclass
class Record:
    """What an object stores: JSON values, arrays of numbers, and the records of its parts."""

    kind: str
    meta: dict[str, Any] = field(default_factory=dict)
    arrays: dict[str, np.ndarray] = field(default_factory=dict)
    parts: dict[str, "Record"] = field(default_factory=dict)


@contextmanager
def atomic_path(path: StrPath) -> Iterator[Path]:
    """Give a path to write to, which replaces `path` only if the block succeeds."""
    target = Path(path).resolve()
    if not target.parent.is_dir():
        raise FileNotFoundError(f"cannot write {path}: the folder {target.parent} does not exist")
    if target.exists() and not target.is_file():
        raise OSError(f"cannot write {path}: it exists and is not a regular file")
    draft = target.with_name(f".{target.stem[:40]}.{secrets.token_hex(4)}.draft{target.suffix}")
    try:
        draft.touch(exist_ok=False)
        if target.exists():
            shutil.copymode(target, draft)
        yield draft
        with draft.open("rb+") as file:
            os.fsync(file.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def save(path: StrPath, record: Record, more: Iterable[tuple[str, Record]] = ()) -> None:
    """Write a record. Whatever goes wrong, an earlier file at `path` stays whole.

    `more` gives further parts of the record. Each is written before the next is asked for, so
    a file may be larger than memory.
    """
    with atomic_path(path) as draft, _unnamed(draft) as file, zipfile.ZipFile(file, "w") as zipped:

        def write(array: np.ndarray) -> str:
            member = _aligned_member(f"{len(zipped.filelist) - 1}.npy", file.tell())
            with zipped.open(member, "w", force_zip64=True) as stream:
                np.lib.format.write_array(stream, np.asarray(array, order="C"), (1, 0))
            return member.filename

        zipped.writestr(zipfile.ZipInfo(SIGNATURE), str(FORMAT_VERSION))
        parts = {name: _describe(part, write) for name, part in more}
        manifest = _describe(record, write)
        manifest["parts"] |= parts
        zipped.writestr(zipfile.ZipInfo(MANIFEST), json.dumps(manifest))


def load(path: StrPath) -> Record:
    """Read a record. Its arrays are read-only views of the memory-mapped file."""
    with Path(path).open("rb") as file:
        if not _starts_like_ours(file):
            raise ValueError(f"{path} is not a lookalike file")
        with reading(path):
            zipped = zipfile.ZipFile(file)
            mapped = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
            if any(member.compress_type != zipfile.ZIP_STORED for member in zipped.infolist()):
                raise ValueError("a member is compressed")
            version = int(zipped.read(SIGNATURE))
            if version <= FORMAT_VERSION:
                return _restore(json.loads(zipped.read(MANIFEST)), zipped, mapped)
    raise ValueError(
        f"{path} was saved by a newer lookalike (format {version}; "
        f"this one reads up to {FORMAT_VERSION}). Upgrade lookalike to open it."
    )


def is_stored(path: StrPath) -> bool:
    """Whether a file starts as a lookalike file does."""
    with Path(path).open("rb") as file:
        return _starts_like_ours(file)


@contextmanager
def reading(path: StrPath) -> Iterator[None]:
    """Turn whatever a damaged file's contents set off into one `ValueError`."""
    try:
        yield
    except (
        ArithmeticError,
        AttributeError,
        EOFError,
        LookupError,
        OSError,
        RuntimeError,
        SyntaxError,
        TokenError,
        TypeError,
        ValueError,
        struct.error,
        zipfile.BadZipFile,
    ) as error:
        raise ValueError(f"{path} is truncated or damaged ({error})") from error


@contextmanager
def _unnamed(draft: Path) -> Iterator[IO[bytes]]:
    """Write a draft that on Linux has no name until it is whole: a kill then frees its space."""
    with ExitStack() as stack:
        try:
            handles = os.open("/proc/self/fd", os.O_RDONLY)
            stack.callback(os.close, handles)
            handle = os.open(draft.parent, os.O_TMPFILE | os.O_WRONLY, 0o600)
        except (AttributeError, OSError):
            handle = None
        file = stack.enter_context(draft.open("wb") if handle is None else os.fdopen(handle, "wb"))
        if handle is not None:
            os.fchmod(handle, draft.stat().st_mode)
            draft.unlink()
        yield file
        if handle is not None:
            os.link(str(handle), draft, src_dir_fd=handles)


def _starts_like_ours(file: IO[bytes]) -> bool:
    start = file.read(_LOCAL_HEADER.size + len(SIGNATURE))
    return start.startswith(b"PK") and start.endswith(SIGNATURE.encode())


def _describe(record: Record, write: Callable[[np.ndarray], str]) -> dict[str, Any]:
    for name, array in record.arrays.items():
        if array.dtype.kind not in NUMBER_KINDS:
            raise TypeError(f"only numbers are stored in arrays, and {name} holds {array.dtype}")
    members = {name: write(array) for name, array in record.arrays.items()}
    parts = {name: _describe(part, write) for name, part in record.parts.items()}
    return {"kind": record.kind, "meta": record.meta, "arrays": members, "parts": parts}


def _aligned_member(name: str, position: int) -> zipfile.ZipInfo:
    """A member whose extra field pads its data to a boundary; `.npy` headers keep to it."""
    headers = _LOCAL_HEADER.size + len(name) + _ZIP64_FIELD_BYTES + _PADDING_FIELD.size
    padding = -(position + headers) % ALIGNMENT
    member = zipfile.ZipInfo(name)
    member.extra = _PADDING_FIELD.pack(_PADDING_ID, padding) + bytes(padding)
    return member


def _restore(node: dict[str, Any], zipped: zipfile.ZipFile, mapped: mmap.mmap) -> Record:
    arrays = {name: _view(zipped.getinfo(at), mapped) for name, at in node["arrays"].items()}
    parts = {name: _restore(part, zipped, mapped) for name, part in node["parts"].items()}
    return Record(str(node["kind"]), dict(node["meta"]), arrays, parts)


def _view(member: zipfile.ZipInfo, mapped: mmap.mmap) -> np.ndarray:
    lengths = _LOCAL_HEADER.unpack_from(mapped, member.header_offset)
    start = member.header_offset + _LOCAL_HEADER.size + sum(lengths)
    mapped.seek(start)
    np.lib.format.read_magic(mapped)
    shape, fortran, dtype = np.lib.format.read_array_header_1_0(mapped)
    offset, count = mapped.tell(), math.prod(shape)
    plain = dtype.kind in NUMBER_KINDS and dtype.isnative and not fortran and not offset % ALIGNMENT
    whole = offset + count * dtype.itemsize == start + member.file_size
    if not plain or not whole or min(shape, default=0) < 0:
        raise ValueError(f"{member.filename} is not the array that its header describes")
    return np.frombuffer(mapped, dtype, count, offset).reshape(shape)
