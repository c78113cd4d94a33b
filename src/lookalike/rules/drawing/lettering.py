"""Text in a drawing. The reader's fonts are unknown, so widths are generous estimates."""

import re
import unicodedata
from dataclasses import dataclass
from xml.etree.ElementTree import Element

from lookalike.rules.markup import tag
from lookalike.rules.wording import printable

FONTS = (
    "Helvetica, Arial, 'Liberation Sans', 'PingFang SC', 'Microsoft YaHei', "
    "'Noto Sans CJK SC', sans-serif"
)
LEADING = 1.3
# In ems, each at least Helvetica's.
_WIDTHS = {
    **dict.fromkeys("ijl|'.,:;! ftI/[]", 0.3),
    **dict.fromkeys('r()-{}"`', 0.37),
    **dict.fromkeys("mwM…", 0.86),
    **dict.fromkeys("W@%…", 1.02),
}
_BOLD = 1.12
_PIECES = re.compile(r"[\x21-\u024f]+?(?:[_/-]+|(?![\x21-\u024f])) *|.")  # a word, or a character


def _em(character: str) -> float:
    if character in _WIDTHS:
        return _WIDTHS[character]
    if unicodedata.combining(character):
        return 0
    if character < "\u0250" or character in "≤≥–":
        return 0.76 if character.isupper() else 0.59
    return 1.3 if unicodedata.category(character) == "So" else 1.02


@dataclass(frozen=True)
class Font:
    size: float
    bold: bool = False

    def width(self, text: str) -> float:
        return sum(map(_em, text)) * self.size * (_BOLD if self.bold else 1)

    def wrap(self, text: str, width: float, most_lines: int) -> "Lines":
        """Break between words, or within one that is too long. What is left over becomes "…"."""
        full = printable(text)
        lines = [""]
        for word in _PIECES.findall(full[: int(most_lines * width)]):
            for piece in word if self.width(word.rstrip()) > width else [word]:
                if self.width(lines[-1] + piece.rstrip()) > width:
                    lines.append("")
                lines[-1] += piece
        if len(lines) > most_lines:
            lines = lines[:most_lines]
            while self.width(lines[-1] + "…") > width:
                lines[-1] = lines[-1][:-1]
            lines[-1] += "…"
        return Lines(self, [line.strip() for line in lines])

    def line(self, text: str) -> "Lines":
        return Lines(self, [printable(text)])


@dataclass(frozen=True)
class Lines:
    font: Font
    lines: list[str]

    @property
    def width(self) -> float:
        return max(map(self.font.width, self.lines))

    @property
    def height(self) -> float:
        return len(self.lines) * self.font.size * LEADING

    def draw(self, x: float, top: float, colour: str, anchor: str = "start") -> list[Element]:
        size = self.font.size
        return [
            tag(
                "text",
                line,
                x=x,
                y=top + size * (number * LEADING + 1.0),
                font_size=size,
                font_weight="bold" if self.font.bold else None,
                text_anchor=anchor,
                fill=colour,
            )
            for number, line in enumerate(self.lines)
        ]


TITLE, BODY, SMALL = Font(13, bold=True), Font(11.5), Font(10)
