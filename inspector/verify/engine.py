"""Runs the rules. What an edit leaves alone is not checked again."""

from collections.abc import Hashable, Iterable
from copy import copy
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

from inspector.base.errors import HloError
from inspector.base.gc_policy import collector_paused
from inspector.index.module_index import ModuleIndex
from inspector.ir.module import Computation, Instruction, Module, ParseProblem
from inspector.ir.shape import Shape
from inspector.verify import rules  # noqa: F401  (importing the rules registers them)
from inspector.verify.checks import Schedule, run_checks
from inspector.verify.context import Options, RuleContext
from inspector.verify.diagnostics import Diagnostic, Severity
from inspector.verify.instruction_cache import CalleeSignatures, InstructionCache, check_instruction
from inspector.verify.provenance import is_excerpt, is_loose_lines
from inspector.verify.registry import RULES, UNFINISHED_RULES, Category, Finding, Level, Place, Strictness, rule_named
from inspector.verify.to_diagnostics import diagnostics_of, severity_of

if TYPE_CHECKING:
    from inspector.text.editing import Revision

_EXCERPT = "excerpt"
_ABOUT_OTHER_COMPUTATIONS = frozenset({"deadlock", "deadlock-risk", "unmatched-transfer", "manual-region"})
# Loose lines may come from several computations, each with its own parameters, root and names.
_ABOUT_OTHER_LINES = frozenset({"undefined-operand", "parameter-number", "root", "duplicate-name"})


def excused(findings: list[Finding], context: RuleContext) -> list[Finding]:
    """The findings, with a note in place of each that the rest of an excerpt's module might answer."""
    if not findings or context.options.profile in (Strictness.STRICT, Strictness.XLA) or not is_excerpt(context.module):
        return findings
    excusable = _ABOUT_OTHER_COMPUTATIONS
    if is_loose_lines(context.module):
        excusable |= _ABOUT_OTHER_LINES
    return [_as_note(finding) if finding.needs_whole or finding.rule in excusable else finding for finding in findings]


def _as_note(finding: Finding) -> Finding:
    return finding._replace(
        message=f"in this excerpt, {finding.message}",
        help="to check that too, verify the whole dump",
        rule=_EXCERPT,
        level=None,
        once=_EXCERPT,
    )


# Even as a warning, one of these means that the instruction's shapes have not been checked.
_FORM_RULES = frozenset(
    {"unknown-opcode", "unknown-attribute", "arity", "missing-attribute", "attribute-value", "internal-error"}
)


class VerifyResult(NamedTuple):
    module: Module
    profile: Strictness
    diagnostics: list[Diagnostic]
    is_broken: bool  # has an error, ignored or not, that analyses cannot see past

    def count(self, severity: Severity) -> int:
        return sum(diagnostic.severity is severity for diagnostic in self.diagnostics)


class _CheckedComputation(NamedTuple):
    dependencies: Hashable  # all that the rest follows from, besides its text, its callees' signatures and the header
    findings: list[Finding]
    invalid: list[Instruction]
    misdeclared: dict[Instruction, Shape]
    failed: frozenset[str] = frozenset()  # the names of the instructions that did not pass, reported or not
    suspects: list[Instruction] | None = None  # if it has been edited since: all that may fail now


_PLAINLY_VALID = _CheckedComputation(dependencies=False, findings=[], invalid=[], misdeclared={})  # as nearly all are


def register_advice() -> None:
    """Its rules are off unless selected, and would slow every start."""
    import inspector.verify.rules.performance  # noqa: F401


def rule_names(names: Iterable[str]) -> frozenset[str]:
    """`performance` stands for all of that category. Raises `HloError` for a rule that does not exist."""
    named = set(names)
    if not named <= RULES.keys():
        register_advice()
    if Category.PERFORMANCE in named:
        named.remove(Category.PERFORMANCE)
        named.update(rule.name for rule in RULES.values() if rule.category is Category.PERFORMANCE)
    return frozenset(rule_named(name).name for name in sorted(named))


def options_from(
    profile: str,
    layout_sensitive: bool,
    mixed_precision: bool,
    devices: int | None,
    ignore: Iterable[str],
    select: Iterable[str] = (),
) -> Options:
    """The options, validated. Raises `HloError` for a profile or a rule that does not exist."""
    if profile not in ("auto", *Strictness):
        raise HloError(f"there is no profile {profile}; it is auto, {', '.join(Strictness)}")
    ignored = rule_names(ignore)
    if ignored & UNFINISHED_RULES:
        raise HloError(f"{min(ignored & UNFINISHED_RULES)} means that a module was not checked, and cannot be ignored")
    return Options(
        profile=profile,
        layout_sensitive=layout_sensitive,
        mixed_precision=mixed_precision,
        devices=devices,
        ignore=ignored,
        select=rule_names(select),
    )


def check_alone(inst: Instruction, index: ModuleIndex, options: Options) -> list[tuple[Severity, str]]:
    """The severity and message of each finding of the instruction rules on one that is not in the module yet."""
    check = partial(check_instruction, Schedule(options.select))
    context = RuleContext(index, options, check_instruction=check, verify_embedded=_verify_embedded)
    return [
        (severity_of(finding, context.profile), finding.message)
        for finding in check(inst, context)
        if finding.rule not in options.ignore
    ]


def _verify_embedded(module: Module, options: Options) -> list[Diagnostic]:
    return Verifier(options).verify(module).diagnostics


def _from_parser(error: ParseProblem, place: Place) -> Finding:
    return Finding(
        error.message,
        help=error.help,
        at=error.instruction or place,
        related=[("defined here", error.other)] if error.other else [],
        rule=error.rule,
        span=error.span,
        once=error.message if error.rule == "unknown-type" else "",
    )


def _broken_rules(findings: Iterable[Finding], profile: Strictness) -> set[str]:
    """Returns the rules whose errors stop further analysis, as those of a rule that XLA has dropped do not."""
    return {
        finding.rule
        for finding in findings
        if severity_of(finding, profile) is Severity.ERROR and RULES[finding.rule].level is not Level.DROPPED
    }


def _invalidates(finding: Finding, profile: Strictness) -> bool:
    return finding.rule in _FORM_RULES or severity_of(finding, profile) is Severity.ERROR


def _dependencies(computation: Computation, context: RuleContext) -> Hashable:
    """All that the checks of a computation learn from other computations, besides their signatures."""
    if not context.misdeclared:
        return context.setting.fused
    # A callee's wrong root silences the errors of its callers.
    misdeclared = [callee.name for callee in context.index.callees(computation) if callee.root in context.misdeclared]
    return (context.setting.fused, *misdeclared) if misdeclared else context.setting.fused


class _LastRun(NamedTuple):
    signatures: CalleeSignatures
    checked: dict[Computation, _CheckedComputation]

    def still_valid(self, signatures: CalleeSignatures, index: ModuleIndex) -> dict[Computation, _CheckedComputation]:
        """Returns what was found, less the computations that call one whose signature has changed."""
        if not self.checked or signatures == self.signatures:
            return self.checked
        changed = {name for name, _ in signatures.items() ^ self.signatures.items()}
        return {
            computation: self.checked[computation]
            for computation, calls in index.calls.items()
            if computation in self.checked and all(changed.isdisjoint(inst.attributes.callees) for inst in calls)
        }


class Verifier:
    """Keep one to check successive edits of a module."""

    def __init__(self, options: Options = Options()) -> None:  # noqa: B008 (a tuple)
        if options.select:
            register_advice()  # a worker process may not have yet
        self.options = options
        self._schedule = Schedule(options.select)
        self._header: object = None  # the two caches below hold for this header and profile
        self._profile: Strictness | None = None
        self._instructions = InstructionCache(self._schedule)
        self._last = _LastRun({}, {})

    def after_edit(self, revision: "Revision | None") -> "Verifier":
        """Returns a verifier for the edited module that knows all that this one does."""
        verifier = copy(self)
        signatures, checked = verifier._last
        if revision and (earlier := checked.get(revision.old)) and earlier.suspects is None:
            suspects = revision.read_again
            if failed := earlier.failed:
                changed = set(suspects)
                suspects = [inst for inst in revision.new.instructions if inst.name in failed or inst in changed]
            verifier._last = _LastRun(signatures, checked | {revision.new: earlier._replace(suspects=suspects)})
        return verifier

    def verify(self, module: Module, index: ModuleIndex | None = None) -> VerifyResult:
        profile = self.options.profile_for(module)
        if self._header is not module.attributes or self._profile is not profile:
            self._header = module.attributes
            self._profile = profile
            self._instructions = InstructionCache(self._schedule)
            self._last = _LastRun({}, {})
        with collector_paused():
            signatures = self._instructions.callee_signatures(module)
            context = RuleContext(
                index or ModuleIndex(module),
                self.options,
                check_instruction=partial(self._check_implied, signatures),
                verify_embedded=_verify_embedded,
            )
            findings = self._check_computations(signatures, context)
            findings += [_from_parser(error, None) for error in module.faults]
            context.shapes = list(self._instructions.shapes.values())
            context.broken_rules = _broken_rules(findings, context.profile)
            if module.computations:
                findings += self._check_module(context)
            return VerifyResult(
                module=module,
                profile=context.profile,
                diagnostics=diagnostics_of(excused(findings, context), context),
                is_broken=context.has_errors,
            )

    def _check_module(self, context: RuleContext) -> list[Finding]:
        findings = []
        for check in self._schedule.module:
            found = run_checks([check], context)
            context.broken_rules |= _broken_rules(found, context.profile)
            findings += found
        return findings

    def _check_computations(self, signatures: CalleeSignatures, context: RuleContext) -> list[Finding]:
        findings = []
        earlier = self._last.still_valid(signatures, context.index)
        current = {}
        unfused = context.setting
        for computation in context.module.computations:
            if unfused.layout_sensitive:
                context.setting = unfused._replace(fused=computation in context.index.fused)
            dependencies = _dependencies(computation, context)
            checked = earlier.get(computation)
            if checked is None or checked.dependencies != dependencies:
                checked = self._check_computation(
                    signatures, context, computation, computation.instructions, dependencies
                )
            elif checked.suspects is not None:
                checked = self._check_computation(signatures, context, computation, checked.suspects, dependencies)
            current[computation] = checked
            if checked.findings or checked.invalid:
                findings += checked.findings
                context.invalid.update(checked.invalid)
                context.misdeclared.update(checked.misdeclared)
        context.setting = unfused
        self._last = _LastRun(signatures, current)
        return findings

    def _check_computation(
        self,
        signatures: CalleeSignatures,
        context: RuleContext,
        computation: Computation,
        suspects: list[Instruction],
        dependencies: Hashable,
    ) -> _CheckedComputation:
        findings: list[Finding] = []
        invalid = []
        misdeclared = {}
        failed = []
        for inst, found in self._instructions.failures(suspects, signatures, context):
            failed.append(inst.name)
            if any(_invalidates(finding, context.profile) for finding in found):
                invalid.append(inst)
            if self._follows_from_earlier_error(inst, context):
                context.misdeclared.pop(inst, None)
                continue
            findings += [finding._replace(at=inst) for finding in found]
            if inst in context.misdeclared:
                misdeclared[inst] = context.misdeclared[inst]
        for error in computation.faults:
            if error.rule != "operand-shape" or error.other not in misdeclared:
                findings.append(_from_parser(error, computation))
        findings += self._instructions.computation_findings(computation, context)
        if not findings and not failed and not dependencies:
            return _PLAINLY_VALID
        return _CheckedComputation(dependencies, findings, invalid, misdeclared, frozenset(failed))

    def _check_implied(self, signatures: CalleeSignatures, inst: Instruction, context: RuleContext) -> list[Finding]:
        return [finding for _, found in self._instructions.failures([inst], signatures, context) for finding in found]

    def _follows_from_earlier_error(self, inst: Instruction, context: RuleContext) -> bool:
        """Whether `inst` would pass if the shapes already reported as wrong were fixed."""
        correct_shapes = context.misdeclared
        if any(callee.root in correct_shapes for callee in context.module.callees(inst)):
            return True
        if not any(operand in correct_shapes for operand in inst.operands):
            return False
        operands = [replace(operand, shape=correct_shapes.get(operand, operand.shape)) for operand in inst.operands]
        return not check_instruction(self._schedule, replace(inst, operands=tuple(operands)), context)
