"""Runs the rules of instructions and of computations, once for each distinct signature that passes."""

from collections.abc import Hashable, Iterable, Iterator, Mapping
from typing import TypeAlias

from inspector.ir.module import UNREADABLE, Computation, Instruction, Module
from inspector.ir.shape import ProgramShape, Shape
from inspector.verify.checks import Check, Schedule, run_checks
from inspector.verify.context import RuleContext
from inspector.verify.registry import Finding

Signature: TypeAlias = Hashable
CalleeSignatures: TypeAlias = Mapping[str, int]  # by name; equal numbers mean equal parameter and result shapes


def check_instruction(schedule: Schedule, inst: Instruction, context: RuleContext) -> list[Finding]:
    """The findings of the form rules or, if there are none, of the instruction rules. Nothing is cached."""
    if inst.opcode == UNREADABLE:
        return []
    checks = schedule.for_opcode(inst.opcode)
    return run_checks(checks.form, inst, context) or run_checks(checks.instruction, inst, context)


class InstructionCache:
    """The signatures that have passed, under one header and one set of options.

    Only passes are kept, so each finding is worded for its own instruction. No instruction is kept, since it would
    keep all that it depends on alive, long after an edit has replaced it.
    """

    def __init__(self, schedule: Schedule) -> None:
        self._schedule = schedule
        self.shapes: dict[object, Shape] = {}  # of the instructions that have been met, by identity
        self._passed: set[Signature] = set()
        self._passed_forms: set[tuple[str, int, str]] = set()  # all that the form rules may read
        # Where a rule of the opcode declares `reads`, a pass holds for the other rules alone.
        self._passed_other_rules: set[Signature] = set()
        self._passed_with_reads: set[Hashable] = set()
        self._callee_numbers: dict[Hashable, int] = {}
        self._numbered: dict[Computation, int] = {}  # those of the last module
        self._passed_computations: dict[Hashable, ProgramShape | None] = {}  # with what the key has the `id` of

    def callee_signatures(self, module: Module) -> CalleeSignatures:
        known = self._numbered
        numbered = {c: known[c] if c in known else self._callee_number(c) for c in module.by_name.values()}
        self._numbered = numbered
        return dict(zip(module.by_name, numbered.values()))

    def _callee_number(self, computation: Computation) -> int:
        key = [computation.fully_parsed, computation.root.shape.identity]
        for parameter in computation.parameters:
            key.append(parameter.shape.identity)
        return self._callee_numbers.setdefault(tuple(key), len(self._callee_numbers))

    def computation_findings(self, computation: Computation, context: RuleContext) -> list[Finding]:
        """Returns the findings of the computation rules. `callee_signatures` has been given its module."""
        number = self._numbered.get(computation)  # None for the second of two with one name
        if number is None or not computation.in_order or computation.attributes.written:
            return run_checks(self._schedule.computation, computation, context)
        key: list[object] = [number, id(computation.declared)]
        for parameter in computation.parameters:
            key.append(parameter.literal)
        if (signature := tuple(key)) in self._passed_computations:
            return []
        findings = run_checks(self._schedule.computation, computation, context)
        # A wrong shape that has been reported may have silenced a rule.
        if not findings and not context.misdeclared:
            self._passed_computations[signature] = computation.declared
        return findings

    def failures(
        self, instructions: Iterable[Instruction], callees: CalleeSignatures, context: RuleContext
    ) -> Iterator[tuple[Instruction, list[Finding]]]:
        """Each instruction that has findings, with them. This is the hot loop."""
        passed = self._passed
        fused = context.setting.fused
        first: object
        second: object
        for inst in instructions:
            attributes = inst.attributes
            match inst.operands:
                case (one, other):
                    first, second = one.shape.identity, other.shape.identity
                case (one,):
                    first, second = one.shape.identity, None
                case ():
                    first, second = inst.literal if inst.opcode == "constant" else None, None
                case operands:
                    first, second = tuple([operand.shape.identity for operand in operands]), None
            if names := attributes.callees:
                second = second, callees.get(names[0]) if len(names) == 1 else tuple(map(callees.get, names))
            signature = (inst.opcode, inst.shape.identity, attributes.cache_key, first, second, fused)
            if signature not in passed and (findings := self._check(signature, inst, context)):
                yield inst, findings

    def _check(self, signature: Signature, inst: Instruction, context: RuleContext) -> list[Finding]:
        self.shapes[inst.shape.identity] = inst.shape
        checks = self._schedule.for_opcode(inst.opcode)
        if checks.with_reads:
            return self._check_with_reads(checks.with_reads, signature, inst, context)
        form = inst.opcode, len(inst.operands), inst.attributes.cache_key
        if form in self._passed_forms:
            findings = run_checks(checks.instruction, inst, context)
        else:
            findings = check_instruction(self._schedule, inst, context)
        if not findings:
            self._passed.add(signature)
            if inst.opcode != UNREADABLE:
                self._passed_forms.add(form)
        return findings

    def _check_with_reads(
        self, checks: list[Check], signature: Signature, inst: Instruction, context: RuleContext
    ) -> list[Finding]:
        keys = {check: (check.rule, signature, *map(inst.attributes.text_of, check.reads)) for check in checks}
        if signature in self._passed_other_rules:
            misses = [check for check in checks if keys[check] not in self._passed_with_reads]
            findings = run_checks(misses, inst, context)
        else:
            findings = check_instruction(self._schedule, inst, context)
        if not findings:
            self._passed_other_rules.add(signature)
            self._passed_with_reads.update(keys.values())
        return findings
