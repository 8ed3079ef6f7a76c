"""The lines of Python behind an instruction, the one to blame first, and their files on this machine."""

import os
from pathlib import Path, PureWindowsPath
from typing import NamedTuple

from inspector.ir.module import Frame, Instruction
from inspector.program.scopes import scopes_of
from inspector.session.document import Document
from inspector.text.frames import is_users
from inspector.text.metadata import python_stack, source_line


class Lead(NamedTuple):
    """A line that is worth a look."""

    reason: str
    frame: Frame
    stack: list[Frame]  # innermost first; it holds `frame`
    is_own: bool = False  # it is where the instruction came from, and nothing is blamed on it

    @property
    def callers(self) -> list[Frame]:
        """The calls that lead to the line, innermost first.

        Inlining writes the frames around a loop or a call again, so the chain goes on from each frame's last place.
        """
        last = {frame: at for at, frame in enumerate(self.stack)}
        chain, at = [], last[self.frame] + 1
        while at < len(self.stack):
            chain.append(self.stack[at])
            at = last[self.stack[at]] + 1
        return chain


def blamed_lead(document: Document, reason: str, source: str, suspects: list[Instruction | None]) -> Lead:
    """`source` is `file:line`. Its stack is that of the first suspect that comes from there, in either stage."""
    for inst in filter(None, suspects):
        index = document.index if inst in document.index.parent else document.index.earliest
        stack = python_stack(index.module, inst) if index else []
        for frame in stack:
            if str(frame) == source:
                return Lead(reason, frame, stack)
    file, _, line = source.rpartition(":")
    frame = Frame(file, int(line)) if line.isdecimal() else Frame(source, 0)
    return Lead(reason, frame, [frame])


def _guilty_lines(document: Document, inst: Instruction) -> list[Lead]:
    from inspector.analysis.collectives.causes import cause_of, collective_at

    mesh = document.load_options.mesh
    pointed_at = {inst}
    suspects: list[Instruction | None] = [inst]
    cause = None
    if collective := collective_at(document.index, inst, mesh):
        cause = cause_of(document.index, collective.site.instruction, mesh)
        pointed_at.add(collective.site.instruction)
        suspects = [cause.constraint, cause.culprit, inst]
    leads = [
        blamed_lead(document, f"{advice.rule}: {advice.message}", advice.source, [*suspects, *advice.instructions])
        for advice in document.advice
        if advice.source and not pointed_at.isdisjoint(advice.instructions)
    ]
    if cause and cause.source:
        leads.append(blamed_lead(document, f"{cause.kind}: {cause.text}", cause.source, suspects))
    return leads


def _own_line(document: Document, inst: Instruction) -> Lead | None:
    """A fusion has the line that every table shows for it, or else that of the last instruction in it that has one."""
    module = document.module
    candidates = [inst] if document.verification.is_broken else [scopes_of(document.index).naming(inst), inst]
    if inst.opcode == "fusion":
        candidates += [inner for body in module.callees(inst) for inner in reversed(body.instructions)]
    for candidate in candidates:
        if frame := source_line(module, candidate):
            return Lead(f"the line in the metadata of {candidate.name}", frame, python_stack(module, candidate), True)
    return None


def leads_of(document: Document, inst: Instruction) -> list[Lead]:
    """What advice on it would change, then a collective's cause, then its own line. No line comes twice."""
    guilty = [] if document.verification.is_broken else _guilty_lines(document, inst)
    by_line: dict[str, Lead] = {}
    for lead in filter(None, [*guilty, _own_line(document, inst)]):
        by_line.setdefault(str(lead.frame), lead)
    return list(by_line.values())


def local_file(frame: Frame, module_path: str) -> Path | None:
    """Dumps travel, so the user's own files are also sought by the ends of their paths, here, beside the
    module, and beside its folder.
    """
    names = [Path(frame.file)]
    if is_users(frame):
        parts = PureWindowsPath(frame.file).parts  # which either slash separates
        names += [Path(*parts[start:]) for start in range(1, len(parts))]
    beside = Path(module_path).parent
    paths = (folder / name for name in names for folder in (Path(), beside, beside.resolve().parent))
    return next(filter(os.path.isfile, paths), None)


def is_stand_in(path: Path, frame: Frame) -> bool:
    """Whether only the end of its path is the frame's, so that it may be another file."""
    return not path.as_posix().endswith(Path(frame.file).as_posix())
