"""The rules, as the command and the manual show them."""

from textwrap import indent

from inspector.verify import rules  # noqa: F401  (importing the rules registers them)
from inspector.verify.registry import RULES, Rule, Strictness, rule_named
from inspector.verify.rules import performance  # noqa: F401
from inspector.views.report import JsonObject, Report
from inspector.views.table import Column, Row, Table


def _rule_data(rule: Rule) -> JsonObject:
    severities = {profile: rule.level.under(profile) for profile in Strictness}
    return {
        "rule": rule.name,
        "category": rule.category,
        "severity": severities,
        "explanation": rule.explanation,
        "example": rule.example or None,
    }


def rules_report() -> Report:
    ordered = sorted(RULES.values())
    rows = [Row([rule.name, *rule.level.value, rule.summary]) for rule in ordered]
    columns = [Column("rule"), *map(Column, Strictness), Column("what it asks")]
    return Report(tables=[Table(columns, rows)], data=lambda: {"rules": list(map(_rule_data, ordered))})


def rule_report(name: str) -> Report:
    rule = rule_named(name)
    severities = ", ".join(f"{rule.level.under(profile)} under {profile}" for profile in Strictness)
    example = f"\n\nThis breaks it:\n\n{indent(rule.example, '    ')}" if rule.example else ""
    text = f"{rule.name}: {severities}\n\n{rule.explanation}{example}"
    return Report(text.splitlines(), data=lambda: {"rules": [_rule_data(rule)]})
