"""What the verifier tells a user."""

from enum import StrEnum
from typing import NamedTuple

from inspector.ir.source import Position


class Severity(StrEnum):
    """How grave a diagnostic is. Only an error fails a module."""

    ERROR = "error"
    WARNING = "warning"
    NOTE = "note"


class Related(NamedTuple):
    """Another place that a diagnostic involves."""

    message: str
    start: Position
    end: Position
    computation: str | None = None
    instruction: str | None = None
    path: str = ""  # another file's, when ranks are compared


class Diagnostic(NamedTuple):
    """An error, warning or note. Positions are in the user's file, count from 1, and end past the last character."""

    rule: str
    severity: Severity
    message: str
    line: int = 1
    column: int = 1
    end_line: int = 1
    end_column: int = 1
    computation: str | None = None
    instruction: str | None = None
    help: str = ""
    related: tuple[Related, ...] = ()
    source: str | None = None  # `file:line` in the program that the instruction was traced from
    scope: str | None = None  # in the user's model, such as `layers/mlp/up`
    phase: str | None = None  # forward, backward, recompute or other

    @property
    def start(self) -> Position:
        return Position(self.line, self.column)

    @property
    def end(self) -> Position:
        return Position(self.end_line, self.end_column)

    def __str__(self) -> str:
        return f"{self.line}:{self.column}: {self.severity}[{self.rule}]: {self.message}"
