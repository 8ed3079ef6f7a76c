"""Pictures as elements of an HTML page, in which a box can be a link."""

import re
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from xml.etree import ElementTree

from inspector.render.graphviz.cards import FONT
from inspector.render.graphviz.rendering import laid_out

_SCALE = 1.25  # pixels to a point, at which the smallest text is 11 pixels high
_TAGS = frozenset("svg g a defs linearGradient stop path polygon polyline ellipse text".split())
_LENGTHS = frozenset("d points x y font-size".split())  # a tenth of a point is fine enough
_ATTRIBUTES = frozenset(
    "viewBox transform x1 y1 x2 y2 cx cy rx ry offset gradientUnits fill fill-opacity stroke "
    "stroke-dasharray stroke-opacity stroke-width stop-color stop-opacity font-style "
    "font-weight text-anchor".split()
)
_GRADIENT = re.compile(r"\Aurl\(#(?=\w+\)\Z)")
_LINK = re.compile(r"\bto-([a-z0-9-]+)")
_DECIMALS = re.compile(r"\.0[0-9]*|(?<=\.[0-9])[0-9]+")
_TOOLTIP = "{http://www.w3.org/1999/xlink}title"


def _tag(element: ElementTree.Element) -> str:
    return element.tag.rpartition("}")[2]


def _attributes(element: ElementTree.Element, prefix: str) -> dict[str, str]:
    """A style becomes attributes, which a page's security policy allows. Only gradients need their ids."""
    given = element.attrib
    if "style" in given:
        given = given | dict(re.findall(r"([\w-]+):([^;]*[^;.])", given["style"]))
    kept = {}
    for name, value in given.items():
        if name in _LENGTHS:
            kept[name] = _DECIMALS.sub("", value)
        elif name in _ATTRIBUTES and (name, value) != ("text-anchor", "start"):
            kept[name] = _GRADIENT.sub(f"url(#{prefix}-", value) if value.startswith("url") else value
    if _tag(element) == "linearGradient":
        kept["id"] = f"{prefix}-{element.get('id')}"
    return kept


def _inline(svg: bytes, prefix: str) -> str:
    def copied(element: ElementTree.Element) -> Iterator[ElementTree.Element]:
        """A group that says nothing gives way to its members."""
        tag = _tag(element)
        kept = ElementTree.Element("g" if tag == "a" else tag, _attributes(element, prefix))
        if link := _LINK.search(element.get("class", "")):
            kept.tag = "a"
            kept.set("href", f"#{link[1]}")
        if tag == "text":
            kept.text = element.text
        if tooltip := element.get(_TOOLTIP):
            ElementTree.SubElement(kept, "title").text = tooltip
        kept.extend(one for child in element if _tag(child) in _TAGS for one in copied(child))
        yield from kept if kept.tag == "g" and not (kept.attrib or tooltip) else [kept]

    [root] = copied(ElementTree.fromstring(svg))
    width, height = (round(float(size) * _SCALE) for size in root.attrib["viewBox"].split()[2:])
    root.attrib.update({"width": str(width), "height": str(height), "font-family": f"{FONT},Arial,sans-serif"})
    return ElementTree.tostring(root, encoding="unicode")


def inline_svgs(sources: Sequence[str], prefix: str) -> list[Callable[[], str]]:
    """Starts the layout of each DOT, and returns what waits for its picture, which may raise `HloError`.

    A picture has only its shapes, its text and its links. Its ids start with `prefix`.
    """
    thread = ThreadPoolExecutor(1)
    pictures = thread.submit(lambda: laid_out("\0".join(sources), "svg").split(b"\0"))
    thread.shutdown(wait=False)

    def picture(number: int) -> str:
        return _inline(pictures.result()[number], f"{prefix}-{number}")

    return [partial(picture, number) for number in range(len(sources))]
