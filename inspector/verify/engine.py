"""Runs the rules. Alike instructions are checked once, and what an edit leaves alone is not checked again."""

from collections.abc import Callable, Hashable, Iterable
from dataclasses import replace
from functools import cache
from typing import NamedTuple

from inspector.analysis.graph.module_index import ModuleIndex
from inspector.gc_policy import collector_paused
from inspector.ir.diagnostics import Diagnostic, Severity
from inspector.ir.errors import HloError
from inspector.ir.module import UNREADABLE, Computation, Instruction, Module, ReadFault
from inspector.ir.shape import Shape
from inspector.verify import rules  # noqa: F401  (importing the rules enters them)
from inspector.verify.context import Options, RuleContext
from inspector.verify.registry import (
    COMPUTATION_CHECKS,
    FORM_CHECKS,
    INSTRUCTION_CHECKS,
    MODULE_CHECKS,
    RULES,
    UNFINISHED_RULES,
    Finding,
    Findings,
    InstructionCheck,
    Level,
    Place,
    Profile,
    rule_named,
)
from inspector.verify.to_diagnostics import diagnostics_of, severity_of

_FORM_RULES = frozenset({name for name, _ in FORM_CHECKS} | {"missing-attribute", "attribute-value", "internal-error"})


class VerifyResult(NamedTuple):
    module: Module
    profile: Profile
    diagnostics: list[Diagnostic]
    is_broken: bool  # has an error, ignored or not, that analyses cannot see past

    def count(self, severity: Severity) -> int:
        return sum(diagnostic.severity is severity for diagnostic in self.diagnostics)


def options_from(
    profile: str, layout_sensitive: bool, mixed_precision: bool, devices: int | None, ignore: Iterable[str]
) -> Options:
    """Raises `HloError` for a profile or a rule that does not exist."""
    if profile not in ("auto", *Profile):
        raise HloError(f"there is no profile {profile}; it is auto, {', '.join(Profile)}")
    ignored = frozenset(rule_named(name).name for name in ignore)
    if ignored & UNFINISHED_RULES:
        raise HloError(f"{min(ignored & UNFINISHED_RULES)} means that a module was not checked, and cannot be ignored")
    return Options(profile, layout_sensitive, mixed_precision, devices, ignored)


class _Checked(NamedTuple):
    """What was found in one computation, and what besides its own text that rested on."""

    grounds: Hashable
    findings: list[Finding]
    faulty: list[Instruction]
    misdeclared: dict[Instruction, Shape]


def _run(name: str, check: Callable[..., Findings], *arguments: object) -> list[Finding]:
    try:
        return [finding if finding.rule else finding._replace(rule=name) for finding in check(*arguments)]
    except HloError as error:
        return [Finding(f"the rule {name} could not be checked: {error}", rule="limit")]
    except Exception as error:  # a rule that breaks must not pass the module, nor hide the other rules
        return [Finding(f"the rule {name} failed: {type(error).__name__}: {error}", rule="internal-error")]


@cache
def _checks_of(opcode: str) -> list[tuple[str, InstructionCheck]]:
    return [(name, check) for name, check, opcodes in INSTRUCTION_CHECKS if not opcodes or opcode in opcodes]


def check_instruction(inst: Instruction, context: RuleContext) -> list[Finding]:
    if inst.opcode == UNREADABLE:
        return []
    found: list[Finding] = []
    for name, check in FORM_CHECKS:
        found += _run(name, check, inst, context)
        if found and name != "unknown-attribute":
            return found
    for name, check in () if found else _checks_of(inst.opcode):
        found += _run(name, check, inst, context)
    return found


def check_alone(inst: Instruction, index: ModuleIndex, options: Options) -> list[tuple[Severity, str]]:
    """What the instruction rules say of one that is not in the module yet."""
    context = RuleContext(index, options, check_instruction)
    return [
        (severity_of(f, context.profile), f.message)
        for f in check_instruction(inst, context)
        if f.rule not in options.ignore
    ]


def _from_parser(fault: ReadFault, place: Place) -> Finding:
    related = [("defined here", fault.other)] if fault.other else []
    return Finding(fault.message, None, fault.help, fault.instruction or place, related, fault.rule, span=fault.span)


class Verifier:
    """Keep one to check successive edits of a module."""

    def __init__(self, options: Options = Options()) -> None:  # noqa: B008 (a tuple)
        self.options = options
        self._header: object = None
        self._checked: dict[Computation, _Checked] = {}
        self._clean: dict[Hashable, object] = {}  # the values keep alive the shapes whose ids are in the keys
        self._signatures: dict[str, int] = {}
        self._signature_numbers: dict[Hashable, tuple[int, Computation]] = {}

    def verify(self, module: Module, index: ModuleIndex | None = None) -> VerifyResult:
        with collector_paused():
            context = RuleContext(index or ModuleIndex(module), self.options, self._judge_implied)
            findings = self._check_computations(context) + [_from_parser(fault, None) for fault in module.faults]
            context.has_errors = self._any_error(findings, context)
            for name, check in MODULE_CHECKS if module.computations else ():
                found = _run(name, check, context)
                context.has_errors |= self._any_error(found, context)
                findings += found
            return VerifyResult(module, context.profile, diagnostics_of(findings, context), context.has_errors)

    @staticmethod
    def _any_error(findings: Iterable[Finding], context: RuleContext) -> bool:
        """Rules that XLA has dropped leave a module fit to be analysed further."""
        grave = (finding for finding in findings if RULES[finding.rule].level is not Level.DROPPED)
        return any(severity_of(finding, context.profile) is Severity.ERROR for finding in grave)

    def _check_computations(self, context: RuleContext) -> list[Finding]:
        module, before, findings = context.module, self._checked, []
        if self._header is not module.attributes:
            self._header, self._clean, before = module.attributes, {}, {}
        self._checked, self._signatures, calls = {}, {}, context.index.calls
        for name, computation in module.by_name.items():
            shapes = (
                computation.fully_parsed,
                id(computation.root.shape),
                *[id(p.shape) for p in computation.parameters],
            )
            self._signatures[name] = self._signature_numbers.setdefault(
                shapes, (len(self._signature_numbers), computation)
            )[0]
        plain = context.setting
        for computation in module.computations:
            fused = plain.layout_sensitive and computation in context.index.fused
            context.setting = plain._replace(fused=True) if fused else plain
            callees = [name for inst in calls[computation] for name in inst.attributes.callees]
            grounds = (fused, *map(self._signatures.get, callees))
            checked = before.get(computation)
            if checked is None or checked.grounds != grounds:
                checked = self._check_computation(computation, grounds, context)
            self._checked[computation] = checked
            if checked.findings or checked.faulty:
                findings += checked.findings
                context.faulty.update(checked.faulty)
                context.misdeclared.update(checked.misdeclared)
        context.setting = plain
        return findings

    def _check_computation(self, computation: Computation, grounds: Hashable, context: RuleContext) -> _Checked:
        checked = _Checked(grounds, [], [], {})
        for inst in self._unproven(computation.instructions, context):
            found = self._judge(inst, context)
            if not found:
                continue
            if any(f.rule in _FORM_RULES or severity_of(f, context.profile) is Severity.ERROR for f in found):
                checked.faulty.append(inst)
            if not self._only_follows(inst, context):
                checked.findings.extend(finding._replace(at=inst) for finding in found)
                if inst in context.misdeclared:
                    checked.misdeclared[inst] = context.misdeclared[inst]
            else:
                context.misdeclared.pop(inst, None)
        for fault in computation.faults:
            if fault.other not in checked.misdeclared or fault.rule != "operand-shape":
                checked.findings.append(_from_parser(fault, computation))
        for name, check in COMPUTATION_CHECKS:
            checked.findings.extend(_run(name, check, computation, context))
        return checked

    def _unproven(self, instructions: list[Instruction], context: RuleContext) -> Iterable[Instruction]:
        """The hot loop: those unlike any that has passed. `_judge` must be called on each before the next."""
        clean, signature, fused = self._clean, self._signatures.get, context.setting.fused
        for inst in instructions:
            attributes, operands = inst.attributes, inst.operands
            if not operands:
                given: object = inst.opcode == "constant" and inst.literal
            elif len(operands) == 1:
                given = id(operands[0].shape)
            else:
                given = tuple([id(operand.shape) for operand in operands])
            if attributes.callees:
                given = (given, *map(signature, attributes.callees))
            self._key = key = (inst.opcode, id(inst.shape), attributes.cache_key, given, fused)
            if key not in clean:
                yield inst

    def _judge(self, inst: Instruction, context: RuleContext) -> list[Finding]:
        found = check_instruction(inst, context)
        if not found:
            self._clean[self._key] = inst
        return found

    def _judge_implied(self, inst: Instruction, context: RuleContext) -> list[Finding]:
        return [finding for unproven in self._unproven([inst], context) for finding in self._judge(unproven, context)]

    @staticmethod
    def _only_follows(inst: Instruction, context: RuleContext) -> bool:
        """Whether `inst` would pass if the shapes already reported as wrong were put right."""
        wrong = context.misdeclared
        if any(callee.root in wrong for callee in context.module.callees(inst)):
            return True
        if not any(operand in wrong for operand in inst.operands):
            return False
        mended = replace(inst, operands=tuple(replace(o, shape=wrong[o]) if o in wrong else o for o in inst.operands))
        return not check_instruction(mended, context)
