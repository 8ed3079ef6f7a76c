"""How the results of the API show themselves: briefly as text, and as the terminal's views in a notebook.

The layers that define the results know nothing of views, so `add_display` gives their classes the methods.
"""

from collections.abc import Callable, Iterable, Sequence
from copy import copy
from operator import is_
from typing import Any, NamedTuple, SupportsIndex, TypeVar, overload
from weakref import finalize

from inspector.base.formatting import shortened
from inspector.ir.shape import ArrayShape, TupleShape
from inspector.render.html.paths import Paths
from inspector.session.document import Document
from inspector.views.report import Report
from inspector.views.topics.records import brief, fields_of, record_report, records_report

Item = TypeVar("Item")

_LONGEST_REPR = 400
_LONGEST_ITEM = 160
_ITEMS_IN_A_REPR = 5


class _View(NamedTuple):
    documents: Sequence[Document]
    build: Callable[[], Report]
    items: Sequence[object] = ()  # of a list, as it was handed out


# By the id of the result, so that its fields, its equality and its pickle are as they were.
_VIEWS: dict[int, _View] = {}


def _brief(value: object, room: int = _LONGEST_REPR) -> str:
    # A notebook stores the text of each output too, so that has no full paths either.
    return brief(value, Paths([]).shortened_in, room)


def fragment(report: Report, documents: Sequence[Document], attachment: str = "") -> str:
    from inspector.render.html.notebook import report_fragment

    return report_fragment(report, Paths(documents), attachment)


class Results(list[Item]):
    """A list that shows as a table."""

    @overload
    def __getitem__(self, at: SupportsIndex) -> Item: ...

    @overload
    def __getitem__(self, at: slice) -> list[Item]: ...

    def __getitem__(self, at: SupportsIndex | slice) -> Item | list[Item]:
        return Results(super().__getitem__(at)) if isinstance(at, slice) else super().__getitem__(at)

    def __repr__(self) -> str:
        texts = [_brief(item, _LONGEST_ITEM) for item in self[:_ITEMS_IN_A_REPR]]
        if len(self) > len(texts):
            texts.append(f"… and {len(self) - len(texts):,} more")
        return "[" + ",\n ".join(texts) + "]"

    def _repr_html_(self) -> str:
        view = _VIEWS.get(id(self))
        if view and len(self) == len(view.items) and all(map(is_, self, view.items)):
            return fragment(view.build(), view.documents)
        return fragment(records_report(self, Paths([]).shortened_in), [])


def _keep_view(result: Item, view: _View) -> Item:
    _VIEWS[id(result)] = view
    finalize(result, _VIEWS.pop, id(result))
    return result


def with_tables(result: Item) -> Item:
    """Returns a copy of a shared result, whose lists of records show as tables."""
    own = copy(result)
    for name, value in vars(result).items():
        if type(value) is list and value and fields_of(value[0]):
            vars(own)[name] = Results(value)
    return own


def shown(result: Item, build: Callable[[], Report], *documents: Document) -> Item:
    """Returns a copy of the result that shows as the report."""
    return _keep_view(with_tables(result), _View(documents, build))


def shown_list(items: Iterable[Item], build: Callable[[], Report], document: Document) -> list[Item]:
    """Returns a list that shows as the report until it is changed, and then by the fields of its items."""
    results = Results(items)
    return _keep_view(results, _View([document], build, tuple(results)))


def _as_html(result: object) -> str:
    if view := _VIEWS.get(id(result)):
        return fragment(view.build(), view.documents)
    return fragment(record_report(result, Paths([]).shortened_in), [])


def _as_pretty_text(value: object, printer: Any, _is_cycle: bool) -> None:
    printer.text(shortened(Paths([]).shortened_in(repr(value)), _LONGEST_REPR))


def add_display(kind: Any) -> None:
    """Gives a class of results a short `repr` and a table, unless it has its own."""
    if "_repr_html_" in vars(kind):
        return
    kind._repr_html_ = _as_html
    if kind in (ArrayShape, TupleShape):
        kind.__repr__ = lambda shape: f"{kind.__name__}({shape})"
    if kind.__module__.startswith("inspector.ir."):  # fingerprints are made of their reprs, which must stay whole
        kind._repr_pretty_ = _as_pretty_text
    else:
        kind.__repr__ = _brief
