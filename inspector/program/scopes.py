"""Where in the user's model each instruction is, for each way in which the program gets to it."""

import sys
from collections import Counter
from collections.abc import Iterator
from functools import cached_property, reduce
from itertools import islice
from typing import NamedTuple

from inspector.index.module_index import ModuleIndex, cached
from inspector.ir.control_flow import CallKind, calls_of
from inspector.ir.module import Computation, Instruction
from inspector.ir.shape import ArrayShape, element_count
from inspector.program.matmuls import MATMUL_OPCODES, is_matmul, matmul_of
from inspector.program.op_name import Phase, Scope, parse_op_name
from inspector.program.stack_names import StackNames, is_scope_of_user
from inspector.text.metadata import metadata_of, source_line

_FUSIONS = ("fusion", "fusion-start")
_MAX_CONTEXTS = 256  # of one computation; any more are left out
_MIN_NAMED_SHARE = 0.25
_MAJOR = 0.01  # of the largest matmul's flops
_MAX_INDEX_SHARE = 1 / 16  # of the elements of a fusion's largest array
# The compiler shares these between users, so their names say nothing of a fusion.
SHARED_OPCODES = frozenset("parameter constant broadcast iota bitcast tuple get-tuple-element".split())


class Place(NamedTuple):
    scope: Scope = ()
    phase: Phase | None = None  # None if no name says

    @property
    def path(self) -> str | None:
        """Such as `layers/mlp/up`."""
        return "/".join(self.scope) or None


class Context(NamedTuple):
    """One way in which the program gets to a computation."""

    prefix: str = ""  # the name of the enclosing call, which recent versions of JAX leave out of the names inside
    place: Place = Place()  # of the caller, which an instruction with no name shares
    loops: tuple[tuple[Instruction, Scope], ...] = ()  # the enclosing ones and their scopes, outermost first
    frames: tuple[int, ...] = ()  # the ids of the callers' stack frames, where parts are named from those


def _op_name(inst: Instruction) -> str:
    """Empty for a parameter, whose name is that of an argument."""
    return "" if inst.opcode == "parameter" else metadata_of(inst).op_name


def _elements(inst: Instruction) -> int:
    return element_count(inst.shape)


def _is_integer(inst: Instruction) -> bool:
    return isinstance(inst.shape, ArrayShape) and inst.shape.element.name.startswith(("s", "u", "pred"))


def fused_into(index: ModuleIndex, fusion: Instruction) -> list[Instruction]:
    """Returns the instructions of a fusion's body, and then those of the fusions inside it."""
    by_name, inside = index.module.by_name, []
    callers, seen = [fusion], set()
    for caller in callers:
        for name in caller.attributes.callees:
            if name not in seen and (body := by_name.get(name)):
                seen.add(name)
                callers += index.calls[body]
                if body in index.fused:
                    inside += body.instructions
    return inside


class Scopes:
    def __init__(self, index: ModuleIndex) -> None:
        self.index = index
        self._places: dict[tuple[str, tuple[int, ...], str], Place] = {}
        self._sources: dict[tuple[str, str], str | None] = {}  # both by the text of metadata
        self._naming: dict[Instruction, Instruction] = {}
        self._program = self._program_name()
        matmuls = filter(is_matmul, index.instructions(*MATMUL_OPCODES, "custom-call"))
        alike = {(_op_name(inst), metadata_of(inst).stack_frame_id): inst for inst in matmuls}
        ways = [list(self._way_to(inst))[::-1] for inst in alike.values() if _op_name(inst)]
        self.root_module = self._root_module(ways)
        self.stack_names = self._stack_names(ways) if index.module.tables.frames else None

    def _program_name(self) -> str:
        """Such as `jit(train_step)/`, which whole names begin with."""
        names = (_op_name(inst) for inst in self.index.module.entry.instructions[-200:])
        counts = Counter(name.partition("/")[0] for name in names if "/" in name)
        return f"{counts.most_common(1)[0][0]}/" if counts else ""

    def _way_to(self, inst: Instruction) -> Iterator[Instruction]:
        """Yields it, and then the first call that leads to each computation around it."""
        index = self.index
        yield inst
        for _ in index.module.computations:
            if not (callers := index.callers(index.parent[inst])):
                break
            inst = callers[0]
            if inst.opcode in ("call", "while", "conditional"):
                yield inst

    def _name_along(self, way: list[Instruction]) -> str:
        names = (_op_name(inst) for inst in way if inst.opcode == "call" or inst is way[-1])
        return reduce(self._whole_name, filter(None, names), "")

    def _stack_names(self, ways: list[list[Instruction]]) -> StackNames | None:
        """Returns None if the user has named the model's parts, or if the stacks name none either."""
        flops = [self._matmul_flops(way[-1]) for way in ways]
        named = 0
        for way, count in zip(ways, flops):
            name = self._name_along(way)
            named += count * any(is_scope_of_user(word, name) for word in parse_op_name(name).scope)
        if named >= _MIN_NAMED_SHARE * sum(flops):
            return None
        least = _MAJOR * max(flops)
        major = [way for way, count in zip(ways, flops) if count >= least]
        names = StackNames(self.index.module, major)
        return names if names.are_useful else None

    def _root_module(self, ways: list[list[Instruction]]) -> str:
        """Flax puts the model's class around all else, where it says nothing."""
        others = self.index.instructions("while") if ways else self.index.instructions("while", "call")
        names = {*map(self._name_along, ways), *map(_op_name, others)}
        scopes = {parse_op_name(name).scope for name in names if name.startswith(self._program)}
        classes = {scope[0] for scope in scopes if scope and scope[0][:1].isupper() and scope[0].isalnum()}
        if len(classes) == 1 and all(scope[0] in classes or len(scope) == 1 for scope in scopes if scope):
            return classes.pop()
        return ""

    @cached_property
    def contexts(self) -> dict[Computation, dict[Context, None]]:
        """The contexts of each computation that runs by itself, and not in a fusion or on elements.

        They serve a module that may have errors. For any other, read the calls of its `Program`.
        """
        index = self.index
        found: dict[Computation, dict[Context, None]] = {index.module.entry: {Context(): None}}
        for computation in reversed(index.callees_first):
            for inst in index.calls[computation] if computation in found else ():
                if inst.opcode in _FUSIONS:
                    continue
                for kind, callee, _ in calls_of(index.module, inst):
                    if kind is not CallKind.APPLIED and callee is not computation:
                        inner = found.setdefault(callee, {})
                        for context in islice(found[computation], _MAX_CONTEXTS - len(inner)):
                            inner[self.entered(context, inst, kind)] = None
        return found

    def entered(self, context: Context, caller: Instruction, kind: CallKind) -> Context:
        """The context of a computation that `caller` runs."""
        place = self.place_in(context, caller)
        inner = context._replace(place=place, frames=self._frames_in(context, caller))
        if caller.opcode == "while":
            return inner._replace(loops=(*context.loops, (caller, place.scope)))
        if kind is CallKind.CALL and _op_name(caller):
            return inner._replace(prefix=self._whole_name(context.prefix, _op_name(caller)))
        return inner

    def _frames_in(self, context: Context, inst: Instruction) -> tuple[int, ...]:
        """Returns the ids of its callers' stack frames and of its own, if parts are named from those."""
        return (*context.frames, metadata_of(self.naming(inst)).stack_frame_id) if self.stack_names else ()

    def _whole_name(self, prefix: str, name: str) -> str:
        return name if not prefix or name.startswith(self._program) else f"{prefix}/{name}"

    def naming(self, inst: Instruction) -> Instruction:
        """Returns the instruction whose name and line stand for it: for a fusion, its largest matmul or its data."""
        if inst.opcode not in _FUSIONS:
            return inst
        if inst not in self._naming:
            self._naming[inst] = self._naming_in_fusion(inst)
        return self._naming[inst]

    def _naming_in_fusion(self, fusion: Instruction) -> Instruction:
        inside = fused_into(self.index, fusion)
        matmuls = [inst for inst in inside if inst.opcode in MATMUL_OPCODES and _op_name(inst)]
        if matmuls:
            return max(matmuls, key=self._matmul_flops) if matmuls[1:] else matmuls[0]
        own: Instruction | None = fusion
        if "/" not in _op_name(fusion):
            own = next(
                (body.root for body in self.index.module.callees(fusion)[:1] if "/" in _op_name(body.root)), None
            )
        written = [inst for inst in inside if inst.attributes.metadata]
        if own and _op_name(own) not in map(_op_name, filter(_is_integer, written)):
            return own
        named = [inst for inst in written if "/" in _op_name(inst)]
        if not named:
            return own or fusion
        small = _MAX_INDEX_SHARE * max(map(_elements, [fusion, *inside]))
        indices = {inst for inst in named if _is_integer(inst) and _elements(inst) <= small}
        data = [inst for inst in named if inst not in indices]
        if own and (not data or any(_op_name(inst) == _op_name(own) for inst in data)):
            return own
        return max(reversed(data), key=lambda one: (one.opcode not in SHARED_OPCODES, _elements(one)), default=fusion)

    def _matmul_flops(self, inst: Instruction) -> int:
        matmul = matmul_of(inst) if self.index.is_well_formed(inst) else None
        return matmul.flops if matmul else 0

    def place_in(self, context: Context, inst: Instruction) -> Place:
        """Where it is when `context` leads to its computation, or to the one that holds its fusion."""
        naming = self.naming(inst) if inst.opcode in _FUSIONS else inst
        text = naming.attributes.metadata
        if not text or naming.opcode == "parameter":
            return context.place
        key = context.prefix, context.frames, text
        if (place := self._places.get(key)) is None:
            place = self._places[key] = self._place_named(naming, context)
        return context.place if place.phase is None else place

    def _place_named(self, inst: Instruction, context: Context) -> Place:
        name = _op_name(inst) and self._whole_name(context.prefix, _op_name(inst))
        if "/" not in name and not name.startswith("aten__"):  # a pass made it up, or it is an argument's
            return Place()
        scope, phase, _ = parse_op_name(name)
        if self.stack_names:
            loop = context.loops[-1][1] if context.loops else ()
            return Place(self.stack_names.scope(self._frames_in(context, inst), scope, name, loop), phase)
        return Place(scope[1:] if scope[:1] == (self.root_module,) else scope, phase)

    def source(self, inst: Instruction) -> str | None:
        """Returns the user's `file:line` of the instruction that names it, or else its own."""
        naming = self.naming(inst)
        key = naming.attributes.metadata, inst.attributes.metadata
        if key not in self._sources:
            frame = source_line(self.index.module, naming) or source_line(self.index.module, inst)
            self._sources[key] = sys.intern(str(frame)) if frame else None
        return self._sources[key]

    def first_context(self, inst: Instruction) -> Context:
        """Of its computation, or of the one that holds its fusion."""
        index = self.index
        computation = index.parent[inst]
        seen = set()
        while computation not in self.contexts and computation not in seen and index.callers(computation):
            seen.add(computation)
            computation = index.parent[index.callers(computation)[0]]
        return next(iter(self.contexts.get(computation, ())), Context())


@cached
def scopes_of(index: ModuleIndex) -> Scopes:
    return Scopes(index)


def place_of(index: ModuleIndex, inst: Instruction) -> Place:
    """Its scope and phase. If its computation is called from several places, those of the first."""
    scopes = scopes_of(index)
    return scopes.place_in(scopes.first_context(inst), inst)
