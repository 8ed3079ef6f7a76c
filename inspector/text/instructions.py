"""Builds the instructions of one computation from the spans that the scanner finds."""

import re
from collections.abc import Callable

from inspector.base.formatting import braced, did_you_mean
from inspector.base.lazy_pattern import lazy_pattern
from inspector.inference import Mismatch, Operation, Undecidable, infer, is_well_formed
from inspector.inference.transfers import DERIVED_SHAPE
from inspector.ir.attributes import CALLEE_KEYS, NO_ATTRIBUTES, Attributes
from inspector.ir.element_types import ELEMENT_TYPES
from inspector.ir.module import UNDEFINED, Instruction, ParseProblem
from inspector.ir.opcodes import OPCODES
from inspector.ir.shape import UNKNOWN, ArrayShape, Shape, brief, is_readable_by_xla, subshape, unreadable_parts
from inspector.ir.shape_equality import same
from inspector.ir.source import Span
from inspector.text.legacy_syntax import modernise
from inspector.text.parse_state import ParseState
from inspector.text.scanner import AttributeSpans, Head, InstructionSpans, OperandSpans, ScanError, Scanner

KEYWORDS = frozenset(
    "HloModule ENTRY ROOT FileNames FunctionNames FileLocations StackFrames true false inf nan"
    " maximal replicated manual unknown unreduced last_tile_dim_replicate shard_as shard_like".split()
)
TYPE_NAMES = frozenset({*ELEMENT_TYPES, "token", "opaque"})
_PARAMETER_DIGITS = 18
PARAMETER_NUMBER = lazy_pattern(rf"[0-9]{{1,{_PARAMETER_DIGITS}}}")
_MAX_SUGGESTIONS = 20  # per computation: each costs a pass over its names

# Reads the body at an offset as a computation, and gives its name and end.
AnonymousReader = Callable[[int, str], tuple[str, int]]


def bare_instruction(name: str, opcode: str, span: Span, shape: Shape = UNKNOWN, literal: str = "") -> Instruction:
    """An instruction with no operands or attributes, standing in for one that the text lacks."""
    return Instruction(
        name=name,
        opcode=opcode,
        shape=shape,
        operands=(),
        attributes=NO_ATTRIBUTES,
        start=span.start,
        length=span.end - span.start,
        literal=literal,
    )


class InstructionBuilder:
    def __init__(self, state: ParseState, base: int, read_anonymous: AnonymousReader) -> None:
        self.state = state
        self.base = base  # where the computation starts
        self.instructions: list[Instruction] = []
        self.scope: dict[str, Instruction] = {}
        self.parameters: list[Instruction] = []
        self.root: Instruction | None = None
        self.faults: list[ParseProblem] = []
        self.in_order = True
        self.has_keyword_name = False  # then each use of a name has to be looked at for its %
        self.is_fragment = False  # an operand that has a shape and no definition is a parameter
        self._read_anonymous = read_anonymous
        self._unresolved: dict[Instruction, tuple[Span, Shape | None]] = {}
        self._made = 0

    def report(
        self,
        rule: str,
        message: str,
        span: Span,
        at: Instruction | None,
        help: str = "",
        other: Instruction | None = None,
    ) -> None:
        self.faults.append(
            ParseProblem(
                rule=rule, message=message, span=span.shifted(-self.base), instruction=at, help=help, other=other
            )
        )

    def define(self, instruction: Instruction, head: Head | None = None) -> None:
        name = instruction.name
        self.instructions.append(instruction)
        if instruction.opcode == "parameter":
            self.parameters.append(instruction)
        if head is None:
            self.scope[name] = instruction
            return
        if name in self.scope:
            message = f"{name} is defined twice in this computation"
            self.report("duplicate-name", message, head.span, instruction, "rename one of them", self.scope[name])
        self.scope[name] = instruction  # what follows most likely means the nearer one
        if name == "token":
            self.note_retired("an instruction named token", head.span, instruction)
        elif name in TYPE_NAMES or (name.startswith("__") and not name.startswith("__xla_")):
            self.report("reserved-name", f"an instruction cannot be named {name}", head.span, instruction, "rename it")
        elif name in KEYWORDS and self.state.text[head.span.start] != "%":
            self.report("reserved-name", f"{name} is a keyword", head.span, instruction, f"write %{name}")
        if name in KEYWORDS:
            self.has_keyword_name = True
        if head.is_root and self.root:
            self.report(
                "root", "a computation has one ROOT", head.span, instruction, "remove one of the marks", self.root
            )
        elif head.is_root:
            self.root = instruction

    def note_retired(self, spelling: str, span: Span, instruction: Instruction) -> None:
        if spelling not in self.state.retired_seen:
            self.state.retired_seen.add(spelling)
            self.report("retired-spelling", f"today's XLA no longer reads {spelling}", span, instruction)

    def build(self, name: str, start: int, spans: InstructionSpans) -> Instruction:
        """The instruction that `spans` describe. Raises `ScanError` if a shape or a parameter number is unreadable."""
        state = self.state
        scanner = state.scanner
        written = scanner[spans.opcode]
        shape = state.shape(spans.shape) if spans.shape else None
        literal = self._literal(written, spans.inside)
        instruction = Instruction(
            name=name,
            opcode=written,
            shape=UNKNOWN,
            operands=(),
            attributes=NO_ATTRIBUTES,
            start=start - self.base,
            length=spans.end - start,
            literal=literal,
        )
        operands = instruction.operands = tuple(self._operand(o, instruction) for o in spans.operands)

        pairs = [(a.key, self._value_text(a, name)) for a in spans.attributes]
        if state.is_from_2017 and written == "dot" and operands and "lhs_contracting_dims" not in dict(pairs):
            pairs += _dot_dimensions_of_2017(operands[0].shape)
        follows_retired = bool(operands) and operands[0].attributes.retired
        modern = modernise(written, pairs, [o.shape for o in operands], follows_retired, shape)
        for spelling in modern.spellings:
            self.note_retired(spelling, spans.opcode, instruction)
        instruction.opcode = modern.opcode
        if modern.pairs or modern.exempt:
            read = (state.attributes.attribute(*pair) for pair in modern.pairs)
            instruction.attributes = Attributes(read, modern.exempt)
        instruction.control_predecessors = tuple(
            self._refer(predecessor, _span_of("control-predecessors", spans), None)
            for predecessor in instruction.attributes.control_predecessors
        )
        instruction.shape = self._shape(instruction, shape, spans)
        return instruction

    def _literal(self, opcode: str, inside: Span) -> str:
        if opcode not in ("constant", "parameter"):
            return ""
        scanner = self.state.scanner
        start = scanner.skip(inside.start)
        if opcode == "constant":
            return scanner[Span(start, inside.end)].rstrip()
        number = PARAMETER_NUMBER.match(scanner.text, start)
        if not number or scanner.skip(number.end()) != inside.end:
            if number and scanner.text[number.end()].isdigit():
                raise ScanError(f"this parameter number is past the limit of {_PARAMETER_DIGITS} digits", start)
            raise scanner.unexpected("a parameter number, 0 or more", start)
        return number[0]

    def _value_text(self, attribute: AttributeSpans, owner: str) -> str:
        """The value as written, but with each anonymous computation read and replaced by a name."""
        scanner = self.state.scanner
        text = scanner[attribute.value]
        at = attribute.value.start
        if attribute.key not in CALLEE_KEYS or text[0] != "{":
            return text
        if not attribute.key.endswith("_computations"):
            return self._read_anonymous(at, f"{owner}.{attribute.key}")[0]
        names: list[str] = []
        while scanner.text[at] != "}" and scanner.text[start := scanner.skip(at + 1)] != "}":
            if scanner.text[start] == "{":
                name, end = self._read_anonymous(start, f"{owner}.branch{len(names)}")
            else:
                name, end = scanner.name(start, "a computation")
            names.append(name)
            at = scanner.skip(end)
            if scanner.text[at] not in ",}":
                raise scanner.unexpected("',' or '}'", at)
        return braced(names)

    def _shape(self, instruction: Instruction, written: Shape | None, spans: InstructionSpans) -> Shape:
        opcode, attributes = instruction.opcode, instruction.attributes
        if written is not None and opcode not in DERIVED_SHAPE:
            return written
        if opcode not in OPCODES or not is_well_formed(opcode, len(instruction.operands), attributes):
            return UNKNOWN if opcode in DERIVED_SHAPE or written is None else written
        if written is None and not OPCODES[opcode].inferable:
            self.report("omitted-shape", f"{opcode} needs its result shape written out", spans.opcode, instruction)
            return UNKNOWN
        operands = [operand.shape for operand in instruction.operands]
        try:
            inferred = infer(Operation(opcode, operands, attributes, written, self.state.setting))
        except Undecidable:
            return written or UNKNOWN
        except Mismatch as mismatch:
            if written is None:
                self.report("omitted-shape", mismatch.message, spans.opcode, instruction, mismatch.help)
            return written or UNKNOWN
        if written is not None and spans.shape and not same(inferred, written):
            message = same.contrast(f"{opcode} gives", inferred, "it is declared as", written)
            self.report("ignored-shape", message, spans.shape, instruction, "XLA drops the declared shape; correct it")
        return inferred

    def _fresh_name(self, stem: str) -> str:
        while (name := f"{stem}.{self._made}" if self._made else stem) in self.scope:
            self._made += 1
        return name

    def _operand(self, spans: OperandSpans, user: Instruction) -> Instruction:
        if spans.nested:
            opcode = self.state.scanner[spans.nested.opcode]
            nested = self.build("", spans.span.start, spans.nested)
            nested.name = self._fresh_name(f"{opcode}.anon")
            self.define(nested)
            return nested
        written = self.state.shape(spans.shape) if spans.shape else None
        if self.is_fragment and written and spans.name not in self.scope and not spans.path:
            number = str(len(self.parameters))
            span = spans.span.shifted(-self.base)
            name = spans.name or self._fresh_name(f"parameter.{number}")
            self.define(bare_instruction(name, "parameter", span, written, literal=number))
            return self.scope[name]
        if not spans.name:
            raise self.state.scanner.unexpected("the name of an operand", spans.span.end)
        operand = self._refer(spans.name, spans.span, written)
        if spans.name in KEYWORDS and "%" not in self.state.scanner[spans.span]:
            self.report("reserved-name", f"{spans.name} is a keyword", spans.span, user, f"write %{spans.name}")
        if written and written != operand.shape and not is_readable_by_xla(written):
            self.report(
                "operand-shape",
                "this layout does not list each dimension once",
                spans.span,
                user,
                "correct it, or leave it out",
            )
        if written and written != operand.shape and not unreadable_parts(operand.shape):
            for atom in unreadable_parts(written):
                self.report("unknown-type", atom.problem, spans.span, user)
        for index in spans.path:
            operand = self._tuple_element(operand, index, spans.span)
        if written and not same(written, operand.shape):
            message = same.contrast(f"{spans.name} is written here as", written, "is defined as", operand.shape)
            self.report("operand-shape", message, spans.span, user, "correct the shape, or leave it out", operand)
        return operand

    def _tuple_element(self, source: Instruction, index: int, span: Span) -> Instruction:
        key = f"{source.name}#{index}"
        if key not in self.scope:
            attributes = Attributes([self.state.attributes.attribute("index", str(index))])
            shape = subshape(source.shape, [index]) or UNKNOWN
            name = self._fresh_name(f"{source.name}.element{index}")
            element = Instruction(
                name=name,
                opcode="get-tuple-element",
                shape=shape,
                operands=(source,),
                attributes=attributes,
                start=span.start - self.base,
                length=span.end - span.start,
            )
            self.define(element)
            self.scope[key] = element
            if shape is UNKNOWN and source.shape is not UNKNOWN:
                message = f"{source.name} is {brief(source.shape)}, which has no element {index}"
                self.report("tuple", message, span, element)
        return self.scope[key]

    def _refer(self, name: str, span: Span, written: Shape | None) -> Instruction:
        if name in self.scope:
            return self.scope[name]
        stand_in = bare_instruction(name, UNDEFINED, span.shifted(-self.base))
        self._unresolved[stand_in] = span, written
        return stand_in

    @property
    def has_unresolved(self) -> bool:
        return bool(self._unresolved)

    def link_forward_references(self, skipped: str, was_shortened: bool) -> None:
        """`skipped` is the text that could not be read, where a missing name may be defined."""
        excused = set(re.findall(r"([\w.-]++)\s*+=", skipped))
        unresolved = set(self._unresolved)
        for user in self.instructions:
            if unresolved.isdisjoint(user.operands) and unresolved.isdisjoint(user.control_predecessors):
                continue
            waiting = [stand_in for stand_in in user.inputs if stand_in in unresolved]
            found = {s: self.scope[s.name] for s in waiting if s.name in self.scope}
            user.operands = tuple(found.get(o, o) for o in user.operands)
            user.control_predecessors = tuple(found.get(o, o) for o in user.control_predecessors)
            if found:
                self.in_order = False
            for missing in waiting:
                if missing not in found and missing.name not in excused and not was_shortened:
                    excused.add(missing.name)  # one mistake, such as a deleted line, is told once
                    self._report_undefined(missing, user, suggest=len(self.faults) < _MAX_SUGGESTIONS)

    def _report_undefined(self, missing: Instruction, user: Instruction, suggest: bool) -> None:
        help = did_you_mean(missing.name, (name for name in self.scope if name != user.name)) if suggest else ""
        if self.is_fragment:
            help = f"give it a shape, as in f32[4] {missing.name}, and it becomes a parameter"
        message = f"{missing.name} is not defined in this computation"
        help = help or "define it above, or pass it in as a parameter"
        self.report("undefined-operand", message, self._unresolved[missing][0], user, help)


def _span_of(key: str, spans: InstructionSpans) -> Span:
    return next(attribute.value for attribute in spans.attributes if attribute.key == key)


def _dot_dimensions_of_2017(lhs: Shape) -> list[tuple[str, str]]:
    if not isinstance(lhs, ArrayShape) or not lhs.dims:
        return []
    return [("lhs_contracting_dims", braced([lhs.rank - 1])), ("rhs_contracting_dims", "{0}")]


def scan_instruction(scanner: Scanner, at: int) -> tuple[Head | None, InstructionSpans]:
    """The parts of the instruction at `at`, which may lack its `name =` if it has a shape."""
    head = None if scanner.shape(at) else scanner.head(at)
    return head, scanner.body(head.end if head else at)
