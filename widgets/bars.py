"""The lines round the panes: the title, the tabs and the hints."""

from collections.abc import Sequence
from itertools import accumulate
from pathlib import Path

from inspector.ir.diagnostics import Severity
from inspector.ir.formatting import plural, shortened
from inspector.report.render.model import Line, Piece
from inspector.report.topics.problems import problem_tally
from inspector.report.topics.summary import total_devices
from widgets.state import State

_BAR_WIDTH = 24
_COMMON_HINTS = ("/ search", "n next", "x export", "e editor", "^P find")


def _spread(left: Line, right: Line, width: int) -> Line:
    gap = width - sum(len(piece.text) for piece in (*left, *right))
    return [*left, Piece(" " * gap), *right] if gap > 0 else left


def progress_line(path: str, share: float) -> Line:
    filled = round(share * _BAR_WIDTH)
    doing = "verifying" if share >= 0.999 else "reading"
    return [
        Piece(" " + "█" * filled, "bar"),
        Piece("░" * (_BAR_WIDTH - filled), "faint"),
        Piece(f" {share:4.0%} {doing} {Path(path).name}"),
    ]


def title_line(state: State, trouble: str, width: int) -> Line:
    """`trouble` is why the file on disk is not what is shown."""
    document, name = (
        state.document,
        state.origin.chosen.stage_name if state.origin.chosen.dumped else Path(state.document.module.source.path).name,
    )
    worst = next((severity for severity in Severity if document.verdict.count(severity)), "good")
    sizes = (
        f" · {plural(total_devices(document), 'device')} ·"
        f" {plural(document.module.instruction_count, 'instruction')} · "
    )
    left = [
        Piece(f" {shortened(document.module.name, 28)}", "strong"),
        Piece(sizes if width > 110 or not (trouble or state.origin.chosen.dumped or state.is_edited) else " · "),
        Piece(problem_tally(document), worst),
    ]
    left += [Piece(f" · {document.verdict.profile}", "faint"), *[Piece(" · edited", "warning")] * state.is_edited]
    room = width - sum(len(piece.text) for piece in left) - 3
    status = trouble or (f"watching {name}" if state.origin.stamp and len(name) + 9 <= room else name)
    return _spread(left, [Piece(shortened(status, max(2, room)) + " ", "error" if trouble else "faint")], width)


def tab_line(titles: Sequence[str], current: str, width: int) -> Line:
    """A piece's target is the number of its tab. Numbers go first, and then tabs from the left, if there is no room."""
    is_roomy = sum(len(title) + 4 for title in titles[:10]) <= width
    labels = [
        f" {f'{(n + 1) % 10} ' * (n < 10)}{title} " if is_roomy else f" {title}" for n, title in enumerate(titles)
    ]
    first, at = 0, titles.index(current)
    while sum(map(len, labels[first : at + 2])) > width - 2 and first < at:
        first += 1
    tabs = [
        piece
        for n in range(first, len(labels))
        for piece in (Piece(" "), Piece(labels[n][1:].rstrip(), "tab" if n == at else "", n), Piece(" " * is_roomy))
    ]
    ends = accumulate(len(piece.text) for piece in tabs)
    fitting = sum(end <= width - 2 for end in ends)
    return [Piece("‹" * bool(first), "faint"), *tabs[:fitting], Piece("›" * (fitting < len(tabs) - 1), "faint")]


def hint_line(own: str, width: int) -> Line:
    hints, last = own.split("  "), ["? help", "q quit"]
    hints += [hint for hint in _COMMON_HINTS if hint not in hints and not own.count(f"{hint[0]} ")]
    while len("  ".join(hints + last)) + 1 > width and hints:
        hints.pop()
    words = (hint.partition(" ") for hint in hints + last)
    return [piece for key, _, text in words for piece in (Piece(f" {key}", "opcode"), Piece(f" {text} ", "faint"))]
