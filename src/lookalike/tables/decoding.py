"""From a file's bytes to blocks of whole lines in UTF-8."""

import codecs
import logging
import math
import re
from collections.abc import Iterator
from io import SEEK_END, BufferedReader

from lookalike.tables.options import MOST_LINE_BYTES

FIRST_BLOCK_BYTES = 1 << 20
BLOCK_BYTES = 16 << 20
LAST_BLOCK_BYTES = 1 << 16  # at least, so that a footer lies within it
SAMPLE_BYTES = 1 << 16

_UTF_16 = re.compile(rb"\xff\xfe|\xfe\xff|(?s:.{0,400}?)(?:[^\0]\0){3}")
_HIGH_BYTE, _HIGH_PAIR = re.compile(rb"[\x80-\xff]"), re.compile(rb"[\x80-\xff]{2}")

log = logging.getLogger(__name__)


class Decoder:
    """Reads a file any number of times. The encoding is found at the first byte that needs it."""

    def __init__(self, name: str, encoding: str | None) -> None:
        self.name, self.encoding = name, encoding

    def lines(self, file: BufferedReader) -> Iterator[bytes]:
        """Blocks that end with a line feed, whatever ends the file's own lines."""
        rest, old_mac = b"", None
        for block in self._utf8(file):
            if old_mac is None:
                block = block.removeprefix(codecs.BOM_UTF8)
                old_mac = re.search(rb"\r[^\n]", block[:SAMPLE_BYTES]) is not None
            if old_mac:
                block = block.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
            end = block.rfind(b"\n") + 1
            if len(rest) + (block.find(b"\n") if end else len(block)) > MOST_LINE_BYTES:
                raise ValueError(f"it has a line of over {MOST_LINE_BYTES >> 20} MB, the limit")
            if not file.peek(1) and (rest or block):
                yield rest + block + (b"" if block.endswith(b"\n") else b"\n")
            elif end:
                yield rest + block[:end]  # as a rule the block itself, and no copy
                rest = block[end:]
            else:
                rest += block

    def _utf8(self, file: BufferedReader) -> Iterator[bytes]:
        decoder, size = None, FIRST_BLOCK_BYTES
        while block := _read_lines(file, size):
            if self.encoding is None and size == FIRST_BLOCK_BYTES and _UTF_16.match(block):
                self._detect(block[: len(block) // 2 * 2], ["utf_16", "utf_16_le", "utf_16_be"])
            elif self.encoding is None and not block.isascii():
                sample = _telling_lines(block)
                self._detect(sample, _candidates(sample))
            if self.encoding is None or codecs.lookup(self.encoding).name == "utf-8":
                yield block
            else:
                decoder = decoder or codecs.getincrementaldecoder(self.encoding)()
                yield decoder.decode(block, final=not file.peek(1)).encode()
            size = BLOCK_BYTES

    def _detect(self, sample: bytes, candidates: list[str]) -> None:
        from charset_normalizer import from_bytes

        # A table is not prose, so no amount of "mess" rules a candidate out.
        best = from_bytes(
            sample, cp_isolation=candidates, threshold=math.inf, preemptive_behaviour=False
        ).best()
        if best is None:
            raise ValueError(
                "it is not text in UTF-8, UTF-16, GB18030 or Windows-1252. "
                "Name its encoding with --encoding (encoding= in Python)."
            )
        self.encoding = codecs.lookup(best.encoding).name
        if self.encoding != "utf-8":
            log.info("%s: read as %s text.", self.name, self.encoding)


def _read_lines(file: BufferedReader, size: int) -> bytes:
    """About `size` bytes, up to a line's end. The file's last lines are never a block alone."""
    start = file.tell()
    if file.seek(0, SEEK_END) - start > size + LAST_BLOCK_BYTES:
        file.seek(start + size)
        file.readline(LAST_BLOCK_BYTES // 2)
    end = file.tell()
    file.seek(start)
    return file.read(end - start)


def _candidates(sample: bytes) -> list[str]:
    """The detector weighs prose. Given a wider choice, it takes a GBK header for Korean, one
    minus sign in UTF-8 for Windows-1252, and Köln for Chinese."""
    high = len(_HIGH_BYTE.findall(sample))
    if sample.decode(errors="replace").count("\ufffd") < high / 10 or b"\xef\xbf\xbd" in sample:
        return ["utf_8"]
    paired = 2 * len(_HIGH_PAIR.findall(sample))
    return ["gb18030", "cp1252"] if paired > high / 2 else ["cp1252"]


def _telling_lines(block: bytes) -> bytes:
    """The lines that tell encodings apart. The detector's own samples would miss a rare one."""
    lines, size = [], 0
    for line in block.splitlines(keepends=True):
        if not line.isascii():
            lines.append(line)
            if (size := size + len(line)) > SAMPLE_BYTES:
                break
    return b"".join(lines)
