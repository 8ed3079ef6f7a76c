"""The donation audit."""

from inspector.analysis.memory.alias_checks import effective_aliases, end_error, input_name, repeated_inputs, size_error
from inspector.analysis.memory.donation import Donation, Input, donation_audit
from inspector.base.formatting import braced, format_bytes, plural
from inspector.ir.module import Site
from inspector.session.document import Document
from inspector.views.report import JsonObject, Report
from inspector.views.table import BYTES, COUNT, PROSE, Column, Row, Table, lazily

_ROLES = {  # in the order of the table
    Donation.MISSED: "warning",
    Donation.UNUSED: "warning",
    Donation.OFFERED: "",
    Donation.ALIASED: "",
    Donation.KEPT: "faint",
}
_COLUMNS = (
    Column("argument"),
    Column("parameter", COUNT),
    Column("shape", optional=1),
    Column("bytes", BYTES),
    Column("output"),
    Column("status"),
)


def _data(array: Input) -> JsonObject:
    return array._asdict() | {"shape": array.shape.plain, "status": array.status.name.lower()}


def _totals(by_status: dict[Donation, list[Input]]) -> list[str]:
    sizes = {status: format_bytes(sum(array.bytes or 0 for array in group)) for status, group in by_status.items()}
    inputs = plural(sum(map(len, by_status.values())), "input")
    lines = [f"{len(by_status[Donation.ALIASED]):,} of {inputs} aliased ({sizes[Donation.ALIASED]})"]
    for status in (Donation.MISSED, Donation.UNUSED, Donation.OFFERED):
        if by_status[status]:
            advice = "; donate those that the caller no longer needs" if status is Donation.MISSED else ""
            lines.append(f"{len(by_status[status]):,} {status} (up to {sizes[status]}){advice}")
    return lines


def aliases_report(document: Document) -> Report:
    module = document.module
    program = module.entry_layout
    aliases = effective_aliases(module.aliases)
    inputs = donation_audit(module) if program else []
    parameters = {int(parameter.literal): Site(module.entry, parameter) for parameter in module.entry.parameters}
    largest_first = sorted(inputs, key=lambda array: -(array.bytes or 0))
    by_status = {status: [array for array in largest_first if array.status is status] for status in _ROLES}

    errors = []
    if program:
        errors = [
            (alias, end_error(program, alias) or size_error(program, alias, lambda array: array.bytes))
            for alias in aliases
        ]
    error_rows = [
        Row([braced(alias.output_index), input_name(alias), error], parameters.get(alias.parameter), "error")
        for alias, error in (*errors, *repeated_inputs(aliases))
        if error
    ]

    def row(array: Input) -> Row:
        index = braced(array.parameter_index) if array.parameter_index else ""
        output = "" if array.output_index is None else braced(array.output_index)
        cells = [
            array.name,
            f"{array.parameter}{index}",
            array.shape.plain,
            array.bytes,
            output,
            array.kind or array.status,
        ]
        return Row(cells, parameters.get(array.parameter), _ROLES[array.status])

    empty = (
        "The entry takes no array." if program else "Part of the module could not be read, so its inputs are unknown."
    )
    ordered = [array for group in by_status.values() for array in group]
    return Report(
        lines=_totals(by_status) if program else [],
        tables=[
            Table([Column("output"), Column("input"), Column("error", PROSE)], error_rows, title="Invalid aliases"),
            Table(_COLUMNS, lazily(ordered, row), empty=empty),
        ],
        data=lambda: {
            "aliases": [alias._asdict() for alias in aliases],
            "donors": [donor._asdict() for donor in sorted(set(module.donors))],
            "unaliased": [_data(array) for array in inputs if array.status is not Donation.ALIASED],
            "inputs": list(map(_data, inputs)),
        },
    )
