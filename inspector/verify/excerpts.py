"""Findings that an excerpt has only because the rest of its module is missing."""

from inspector.verify.context import RuleContext
from inspector.verify.provenance import is_excerpt, is_loose_lines
from inspector.verify.registry import Finding, Profile

_EXCERPT = "excerpt"
_ABOUT_OTHER_COMPUTATIONS = frozenset({"deadlock", "deadlock-risk", "unmatched-transfer", "manual-region"})
# Loose lines may come from several computations, each with its own parameters, root and names.
_ABOUT_OTHER_LINES = frozenset({"undefined-operand", "parameter-number", "root", "duplicate-name"})


def excused(findings: list[Finding], context: RuleContext) -> list[Finding]:
    """The findings, with a note in place of each that the rest of an excerpt's module might answer."""
    if not findings or context.options.profile in (Profile.STRICT, Profile.XLA) or not is_excerpt(context.module):
        return findings
    rules = _ABOUT_OTHER_COMPUTATIONS
    if is_loose_lines(context.module):
        rules |= _ABOUT_OTHER_LINES
    return [_as_note(finding) if finding.needs_whole or finding.rule in rules else finding for finding in findings]


def _as_note(finding: Finding) -> Finding:
    return finding._replace(
        message=f"in this excerpt, {finding.message}",
        help="to check that too, verify the whole dump",
        rule=_EXCERPT,
        level=None,
        once=_EXCERPT,
    )
