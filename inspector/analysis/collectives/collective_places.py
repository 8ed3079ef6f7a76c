"""Where in the user's model a collective is, even if the compiler gave it no name."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from inspector.index.devices.participants import collective_kind
from inspector.index.module_index import ModuleIndex
from inspector.index.origins import origin_of, real_users
from inspector.ir.module import Frame, Instruction
from inspector.ir.traits import follows_start
from inspector.program.alike_names import shared_start
from inspector.program.matmuls import MATMUL_OPCODES
from inspector.program.scopes import Context, Place, scopes_of
from inspector.text.metadata import source_line

_REDUCTIONS = ("all-reduce", "reduce-scatter")  # they finish what came before; the others prepare for what follows


class Attribution(NamedTuple):
    place: Place
    line: Frame | None


def _shared(places: Sequence[Place]) -> Place:
    """As much as is true of them all."""
    phases = {place.phase for place in places}
    return Place(shared_start(place.scope for place in places), phases.pop() if len(phases) == 1 else None)


class CollectivePlaces:
    def __init__(self, index: ModuleIndex) -> None:
        self._index = index
        self._scopes = scopes_of(index)
        self._has_metadata = any(inst.attributes.metadata for inst in index.parent)

    def _is_named(self, inst: Instruction) -> bool:
        return self._scopes.place_in(Context(), inst).phase is not None

    def _place(self, inst: Instruction) -> Place:
        """A computation with several callers may be in several places."""
        scopes = self._scopes
        contexts = scopes.contexts.get(self._index.parent[inst]) or [scopes.first_context(inst)]
        return _shared([scopes.place_in(context, inst) for context in contexts])

    def _line(self, inst: Instruction) -> Frame | None:
        return source_line(self._index.module, self._scopes.naming(inst))

    def _spellings(self, copies: Sequence[Instruction], wrappers: Sequence[Instruction]) -> Iterator[Instruction]:
        """The instructions that are the collective. A fusion that also runs a matmul is named for that."""
        yield from copies
        for wrapper in wrappers:
            if self._scopes.naming(wrapper).opcode not in MATMUL_OPCODES:
                yield wrapper
            yield from filter(follows_start, self._index.users(wrapper))

    def _served(self, inst: Instruction) -> list[Instruction]:
        """The operations that it is there for. Empty unless all of them are known."""
        index = self._index
        if collective_kind(inst) in _REDUCTIONS:
            defined = [operand for operand in inst.operands if operand in index.parent]
            origins = [origin_of(index, operand, through_moves=True) for operand in defined]
            return [origin.end.inst for origin in origins] if all(origin.is_certain for origin in origins) else []
        users = real_users(index, inst, through_moves=True)
        return users.instructions if users.is_complete and not users.is_output else []

    def of(self, copies: Sequence[Instruction], wrappers: Sequence[Instruction]) -> Attribution:
        """`copies` are the collective wherever it is written, and `wrappers` what stands for each in a schedule."""
        if not self._has_metadata:
            return Attribution(Place(), None)
        line = next(filter(None, map(self._line, self._spellings(copies, wrappers))), None)
        if named := next(filter(self._is_named, self._spellings(copies, wrappers)), None):
            own = self._place(named)
            is_combined = len(copies[0].operands) > 1  # it has kept the name of just one of its parts
            places = list(map(self._place, filter(self._is_named, self._served(copies[-1])))) if is_combined else []
            if own.scope or not places:
                places.append(own)
            return Attribution(own._replace(scope=_shared(places).scope), line)
        served = self._served(copies[-1])
        if not served:
            return Attribution(self._place(copies[0]), line)
        lines = set(map(self._line, served))
        if line is None and len(lines) == 1:
            line = lines.pop()
        if not all(map(self._is_named, served)):
            return Attribution(self._place(copies[0]), line)
        return Attribution(_shared(list(map(self._place, served))), line)
