"""The functions of the API that verify a module, or hold it to a budget."""

import os
from collections.abc import Iterable, Iterator, Mapping
from functools import partial

from inspector.api.arguments import device_count, document_of, name_list
from inspector.base.argument_types import checked
from inspector.base.errors import HloError
from inspector.display import shown_list
from inspector.ir.module import Module
from inspector.outputs import FilePath
from inspector.session.document import LoadOptions
from inspector.verify.budget.file_format import Budget, budget_of_table, read_budget
from inspector.verify.context import Options
from inspector.verify.diagnostics import Diagnostic, Severity
from inspector.verify.engine import options_from
from inspector.views.topics.problems import problems_report


def _diagnostics(module: Module, options: Options) -> list[Diagnostic]:
    document = document_of(module).with_options(LoadOptions(options))
    return shown_list(document.verification.diagnostics, partial(problems_report, document), document)


@checked
def verify_module(
    module: Module,
    *,
    profile: str = "auto",
    layout_sensitive: bool = False,
    mixed_precision: bool = True,
    devices: int | None = None,
    ignore: Iterable[str] = (),
    budget: FilePath | Mapping[str, object] | None = None,
    select: Iterable[str] = (),
) -> list[Diagnostic]:
    """Every error, warning and note, in the order of the text."""
    options = options_from(
        profile, layout_sensitive, mixed_precision, device_count(devices), name_list(ignore), name_list(select)
    )
    if isinstance(budget, Mapping) or budget:
        options = options._replace(budget=_budget_from(budget))
    return _diagnostics(module, options)


def _budget_from(budget: FilePath | Mapping[str, object]) -> Budget:
    if not isinstance(budget, Mapping):
        return read_budget(os.fspath(budget))
    try:
        return budget_of_table(budget)
    except HloError as error:
        raise HloError(f"in the budget, {error}") from None


def _failure_lines(diagnostic: Diagnostic) -> Iterator[str]:
    yield diagnostic.message
    spenders = {related.start.line: f"{related.instruction}: {related.message}" for related in diagnostic.related}
    if diagnostic.instruction:
        spenders = {diagnostic.line: diagnostic.instruction} | spenders
    yield from (f"  line {line}, {spender}" for line, spender in spenders.items())


@checked
def assert_budget(module: Module, budget: FilePath | Mapping[str, object]) -> None:
    """Raises `AssertionError`, naming what spends most, if the module breaks a limit or one cannot be checked.

    `budget` is a file, or a dict with a file's keys. Raises `HloError` if it is not a valid budget.
    """
    __tracebackhide__ = True  # pytest then shows the caller's line
    diagnostics = _diagnostics(module, Options(budget=_budget_from(budget)))
    if errors := [one for one in diagnostics if one.severity is Severity.ERROR]:
        raise AssertionError("\n".join(line for error in errors for line in _failure_lines(error)))
