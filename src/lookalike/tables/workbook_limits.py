"""Refuse a small workbook that would expand past all memory, before it is opened.

calamine holds the whole rectangle around a sheet's filled cells, and each use of a shared string
becomes a copy of it. Two cells in opposite corners are enough to abort the process.
"""

import re
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from lookalike.memory import check_fits
from lookalike.tables.options import MOST_SHEET_CELLS, MOST_WORKBOOK_BYTES

CHUNK_BYTES = 4 << 20
# The peak of reading, measured on a full sheet, a nearly empty one and one of long strings.
PEAK_BYTES_A_CELL, PEAK_BYTES_A_BYTE = 80, 4

# The place of a cell that has contents. Formats alone take no room.
_PLACE = re.compile(rb"""r=["']([A-Za-z]{1,9})(\d{1,12})["'][^<>]*+(?<!/)>""")
_UNPLACED = re.compile(rb"[<:]c(?![^\s/>]|[^<>]*?\sr=)")
_ROW_OR_CELL = re.compile(
    rb"""[<:](row|c)(?=[\s/>])(?:[^<>]*?\sr=["']([A-Za-z]{0,9})(\d{1,12}))?"""
)
_SHARED_USE = re.compile(rb"""t=["']s["'][^<>]*+>\s*<(?:\w+:)?v>(\d{1,9})<""")
_SHARED_END = re.compile(rb"</(?:\w+:)?si>|<(?:\w+:)?si/>")


def check_expansion(path: Path) -> None:
    """Raise an error if an xlsx file is past a limit or cannot fit. An old xls file is small."""
    if not zipfile.is_zipfile(path):
        return
    try:
        with zipfile.ZipFile(path) as book:
            cells, size = _measure(book)
    except (zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError) as error:
        raise ValueError(f"it is a damaged workbook ({error})") from None
    check_fits(
        PEAK_BYTES_A_CELL * cells + PEAK_BYTES_A_BYTE * size,
        f"{path.name}, which spans {cells:,} cells and unpacks to {size >> 20:,} MB,",
        "Clear any stray cell far from the table, or save it as CSV.",
    )


def _measure(book: zipfile.ZipFile) -> tuple[int, int]:
    """The cells that the sheets span, and the unpacked bytes. It stops at the first limit."""
    names = book.namelist()
    if "xl/workbook.xml" not in (name.lower() for name in names):
        raise ValueError(
            "it is an archive, but not an xlsx workbook. Unpack it, or save it as xlsx."
        )
    size = sum(member.file_size for member in book.infolist())
    _check_size(size)
    lengths = [0]  # of the shared strings
    for name in names:
        if name.lower().endswith("sharedstrings.xml"):
            for chunk in _chunks(book, name):
                first, *others = map(len, _SHARED_END.split(chunk))
                lengths[-1:] = [lengths[-1] + first, *others]
    shared, cells = np.array(lengths), 0
    for name in names:
        if not name.lower().endswith(".xml") or "sharedstrings" in name.lower():
            continue
        height = width = 0
        unplaced = False
        for chunk in _chunks(book, name):
            places = _PLACE.findall(chunk)
            if places:
                columns, rows = map(set, zip(*places, strict=True))
                height, width = max(height, *map(int, rows)), max(width, *map(_number, columns))
            size += int(shared.take(list(map(int, _SHARED_USE.findall(chunk))), mode="clip").sum())
            _check_size(size)
            unplaced = unplaced or bool(_UNPLACED.search(chunk))
        if unplaced:
            height, width = _span_by_counting(book, name)
        if cells + height * width > MOST_SHEET_CELLS:
            raise ValueError(
                f"a sheet spans {height:,} rows and {width:,} columns, and the limit is "
                f"{MOST_SHEET_CELLS:,} cells in all. Clear any stray cell far from the table."
            )
        cells += height * width
    return cells, size


def _span_by_counting(book: zipfile.ZipFile, name: str) -> tuple[int, int]:
    """A cell or row that does not state its place comes after the one before it."""
    row = column = height = width = 0
    for chunk in _chunks(book, name):
        for tag, letters, digits in _ROW_OR_CELL.findall(chunk):
            if tag == b"row":
                row, column = int(digits or row + 1), 0
            else:
                column = _number(letters) or column + 1
                height, width = max(height, int(digits or row)), max(width, column)
    return height, width


def _check_size(size: int) -> None:
    if size > MOST_WORKBOOK_BYTES:
        raise ValueError(
            f"it unpacks to over {MOST_WORKBOOK_BYTES >> 30} GB, the limit. Save it as CSV."
        )


def _chunks(book: zipfile.ZipFile, name: str) -> Iterator[bytes]:
    """A member in pieces that end after a closing tag, so that no match spans two."""
    rest = b""
    with book.open(name) as member:
        while chunk := member.read(CHUNK_BYTES):
            chunk = rest + chunk
            end = chunk.rfind(b"</") if b"</" in chunk[1:] else len(chunk)
            end = chunk.find(b">", end) + 1 or end
            yield chunk[:end]
            rest = chunk[end:]
    yield rest


def _number(letters: bytes) -> int:
    return sum((letter - 64) * 26**place for place, letter in enumerate(letters.upper()[::-1]))
