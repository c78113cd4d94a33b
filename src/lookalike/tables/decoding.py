"""From a file's bytes to blocks of whole lines in UTF-8."""

import codecs
import logging
import re
from collections.abc import Iterator
from typing import BinaryIO

from lookalike.tables.options import MOST_LINE_BYTES

# Left to choose among all code pages, the detector takes short GBK headers for Korean.
ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "gb18030", "cp1252"]
FIRST_BLOCK_BYTES = 1 << 20
BLOCK_BYTES = 16 << 20
SAMPLE_BYTES = 1 << 16

log = logging.getLogger(__name__)


class Decoder:
    """Reads a file any number of times. The encoding is found at the first byte that needs it."""

    def __init__(self, name: str, encoding: str | None) -> None:
        self.name, self.encoding = name, encoding

    def lines(self, file: BinaryIO) -> Iterator[bytes]:
        """Blocks that end with a line feed, whatever ends the file's own lines."""
        rest, old_mac = b"", None
        for block in self._utf8(file):
            if old_mac is None:
                block = block.removeprefix(codecs.BOM_UTF8)
                old_mac = re.search(rb"\r[^\r\n]", block[:SAMPLE_BYTES]) is not None
            if old_mac:
                block = block.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
            end = block.rfind(b"\n") + 1
            if len(rest) + (block.find(b"\n") if end else len(block)) > MOST_LINE_BYTES:
                raise ValueError(f"it has a line of over {MOST_LINE_BYTES >> 20} MB, the limit")
            if end:
                yield b"".join([rest, memoryview(block)[:end]])
                rest = b""
            rest += block[end:]
        if rest:
            yield rest + b"\n"

    def _utf8(self, file: BinaryIO) -> Iterator[bytes]:
        decoder, size = None, FIRST_BLOCK_BYTES
        while block := file.read(size):
            wide = size == FIRST_BLOCK_BYTES and block[:200].count(0) > len(block[:200]) / 8
            wide = wide or (size == FIRST_BLOCK_BYTES and block[:2] in (b"\xff\xfe", b"\xfe\xff"))
            size = BLOCK_BYTES
            if self.encoding is None and (wide or not block.isascii()):
                block += b"" if wide else file.readline(MOST_LINE_BYTES)
                self.encoding = self._detect(block if wide else _telling_lines(block))
            if self.encoding is None or codecs.lookup(self.encoding).name == "utf-8":
                yield block
            else:
                decoder = decoder or codecs.getincrementaldecoder(self.encoding)()
                yield decoder.decode(block).encode()
        if decoder:
            decoder.decode(b"", final=True)

    def _detect(self, sample: bytes) -> str:
        from charset_normalizer import from_bytes

        match = from_bytes(
            sample, cp_isolation=ENCODINGS, threshold=1.0, preemptive_behaviour=False
        ).best()
        if match is None:
            raise ValueError(
                "it is not text in UTF-8, UTF-16, GB18030 or Windows-1252. "
                "Name its encoding with --encoding (encoding= in Python)."
            )
        if match.encoding != "utf_8":
            log.info("%s: read as %s text.", self.name, codecs.lookup(match.encoding).name)
        return match.encoding


def _telling_lines(block: bytes) -> bytes:
    """The lines that tell encodings apart. The detector's own samples would miss a rare one."""
    lines, size = [], 0
    for line in block.splitlines(keepends=True):
        if not line.isascii():
            lines.append(line)
            if (size := size + len(line)) > SAMPLE_BYTES:
                break
    return b"".join(lines)
