"""A graph as a chapter of the page: its picture, and those that its boxes open into."""

import shlex
from collections.abc import Callable, Sequence
from typing import NamedTuple

from inspector.render.graphviz.cards import Page
from inspector.render.graphviz.flow import draw_flow
from inspector.render.graphviz.inline_svg import inline_svgs
from inspector.render.graphviz.rendering import dot_of
from inspector.session.document import Document
from inspector.views.graph.cards import Card
from inspector.views.graph.diagram import Diagram
from inspector.views.graph.insides import Inside, insides_of
from inspector.views.lanes.cells import Lanes
from inspector.views.pictures import Picture
from inspector.views.table import Subject

_INSIDE_NOTE = "Grey boxes are the largest inputs. Operations that only move or cast data are drawn if they are costly."


class State(NamedTuple):
    """One of the pictures of a chapter."""

    id: str
    way: Sequence[tuple[str, str]]  # the id and the name of each picture around it, outermost first
    subject: Subject | None  # that it is the inside of
    svg: Callable[[], str]  # waits for Graphviz
    notes: Sequence[str]


def _subject(card: Card, *remarks: str) -> Subject:
    """A forecast collective is no instruction, whose panel would tell its cause."""
    causes = card.members[0].notes if card.is_forecast else ()
    notes = list(filter(None, [card.summary, *causes, *remarks]))
    members = card.members if len(card.members) > 1 else ()
    return Subject(card.name, source=card.source or None, target=card.site, members=members, notes=notes)


class Graph(NamedTuple):
    document: Document
    picture_of: Callable[[Document], Picture]

    def states(self, key: str, title: str, link: Callable[[Subject], str]) -> list[State]:
        """Returns the whole picture, and then the insides. Their ids begin with `key`."""
        picture = self.picture_of(self.document)
        is_of_devices = isinstance(picture, Diagram) and picture.shows_devices
        insides = {} if isinstance(picture, Lanes) or is_of_devices else insides_of(self.document, picture)
        ids = {one: f"{key}-{number}" for number, one in enumerate(insides, 1)}

        def leads_to(card: Card) -> str:
            if card.key in ids:
                return ids[card.key]
            how = f"To draw its inside: hlo-inspect graph PATH {shlex.join(card.drawn_by)} -o inside.svg"
            return link(_subject(card, how if card.drawn_by else "")).removeprefix("#")

        def way_to(inside: Inside) -> list[tuple[str, str]]:
            outer = inside.parent
            return [*way_to(outer), (ids[outer.card.key], outer.card.name)] if outer else [(f"{key}-0", title)]

        page = Page(leads_to, lambda card: card.key in ids, [])
        sources = [dot_of(picture, page), *(draw_flow(one.flow, "", (), one.cards, page) for one in insides.values())]
        whole, *others = inline_svgs(sources, key)
        return [
            State(f"{key}-0", (), None, whole, page.notes),
            *(
                State(ids[one.card.key], way_to(one), _subject(one.card), svg, [_INSIDE_NOTE])
                for one, svg in zip(insides.values(), others)
            ),
        ]
