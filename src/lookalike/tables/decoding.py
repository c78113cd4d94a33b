"""From a file's bytes to blocks of whole lines in UTF-8."""

import codecs
import logging
import math
import re
from collections.abc import Iterator
from io import SEEK_END, BufferedReader
from itertools import filterfalse, islice

from lookalike.tables.options import MOST_LINE_BYTES

FIRST_BLOCK_BYTES = 1 << 20
BLOCK_BYTES = 16 << 20
LAST_BLOCK_BYTES = 1 << 16  # at least, so that a footer lies within it
SAMPLE_BYTES, SAMPLE_LINES = 1 << 16, 1000

_UTF_16 = re.compile(rb"\xff\xfe|\xfe\xff|(?s:.{0,400}?)(?:[^\0]\0){3}")
_HIGH_BYTE = re.compile(rb"[\x80-\xff]")
_HIGH_PAIR = re.compile(rb"(?<![a-z])[\x80-\xff]{2}|[\x80-\xff]{2}(?![a-z])")  # but not in ação
# A word in GBK that is valid UTF-8 too, where it would be rare letters that touch no Latin word.
# The lead bytes of £ é α б (C2, C3, CE, D0) do not make a letter rare.
_UTF_8_BY_CHANCE = re.compile(
    rb"""(?<![A-Za-z\x80-\xff]) (?:[\xc2\xc3\xce\xd0][\xa1-\xbf])*+
    (?:[\xc2-\xd7][\xa1-\xbf])++ (?![A-Za-z])""",
    re.VERBOSE,
)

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
                # The detector's own samples would miss a rare line.
                telling = filterfalse(bytes.isascii, block.splitlines(keepends=True))
                sample = b"".join(islice(telling, SAMPLE_LINES))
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
    """The detector weighs prose. On a table's few words, with all its choices open, it takes a
    minus sign in UTF-8 for Windows-1252, Köln for Chinese, and 状态 for UTF-8."""
    if _UTF_8_BY_CHANCE.sub(b"", sample).isascii():
        return ["gb18030"]
    high = len(_HIGH_BYTE.findall(sample))
    # UTF-8 with a few bad bytes must be an error, not another code page's nonsense.
    if sample.decode(errors="replace").count("\ufffd") < high / 10 or b"\xef\xbf\xbd" in sample:
        return ["utf_8"]
    paired = 2 * len(_HIGH_PAIR.findall(sample))
    return ["gb18030", "cp1252"] if paired > high / 2 else ["cp1252"]
