"""SVG and HTML built as trees of elements, so that text can never become markup."""

from collections.abc import Iterable
from typing import Literal, TypeAlias
from xml.etree.ElementTree import Element, tostring

from lookalike.rules.wording import printable

Content: TypeAlias = "Element | str | Iterable[Content] | None"


def tag(name: str, /, *content: Content, **attributes: object) -> Element:
    """An element. In attributes' names `_` stands for `-`, and those that are None are left out."""
    element = Element(name)
    for key, value in attributes.items():
        if value is not None:
            text = f"{round(value, 2):.10g}" if isinstance(value, float) else printable(value)
            element.set(key.rstrip("_").replace("_", "-"), text)
    _append(element, content)
    return element


def _append(element: Element, content: Content) -> None:
    if isinstance(content, Element):
        element.append(content)
    elif isinstance(content, str) and len(element):
        element[-1].tail = (element[-1].tail or "") + printable(content)
    elif isinstance(content, str):
        element.text = (element.text or "") + printable(content)
    elif content is not None:
        for part in content:
            _append(element, part)


def serialise(element: Element, method: Literal["xml", "html"] = "xml") -> str:
    return tostring(element, encoding="unicode", method=method)
