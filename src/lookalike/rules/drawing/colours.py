"""The drawings' colours. White text is legible on each class's."""

import colorsys
from collections.abc import Sequence

from lookalike.tables import Target

INK, MUTED, LINE, PAPER, WASH = "#1c2530", "#5f6b7a", "#cdd4dd", "#ffffff", "#f3f5f8"
BLUE, ORANGE = "#2b6cb0", "#c8501e"
_CLASSES = (BLUE, ORANGE, "#12826a", "#7d52b8", "#9a7400", "#c23b78", "#46566b", "#5c8a12")
_GOLDEN_TURN = 0.381966


def class_colours(target: Target, counts: Sequence[int]) -> list[str]:
    """A colour for each class. Of two, the positive or else the rarer one is the warm one."""
    first_is_warm = counts[0] < counts[1] if target.positive is None else target.positive_code == 0
    if target.task == "binary" and first_is_warm:
        return [ORANGE, BLUE]
    hues = (number * _GOLDEN_TURN % 1 for number in range(len(target.classes)))
    further = [_hex(*colorsys.hls_to_rgb(hue, 0.34, 0.55)) for hue in hues]
    return [*_CLASSES, *further][: len(target.classes)]


def blend(start: str, end: str, share: float) -> str:
    pairs = zip(bytes.fromhex(start[1:]), bytes.fromhex(end[1:]), strict=True)
    return _hex(*((a + (b - a) * share) / 255 for a, b in pairs))


def _hex(*channels: float) -> str:
    return "#" + bytes(round(255 * channel) for channel in channels).hex()
