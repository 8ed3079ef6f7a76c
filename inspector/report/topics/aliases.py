"""The donation audit."""

from typing import Any

from inspector.analysis.memory.alias_checks import effective_aliases, end_fault, input_name, repeated_inputs, size_fault
from inspector.analysis.memory.donation import Donation, Input, donation_audit
from inspector.ir.formatting import braced, format_bytes, plural
from inspector.ir.module import Site
from inspector.report.render.model import Report, Row, Table, lazily, size_cell
from inspector.session.document import Document

_BY_INTEREST = {
    Donation.MISSED: "warning",
    Donation.UNUSED: "warning",
    Donation.OFFERED: "",
    Donation.ALIASED: "",
    Donation.KEPT: "faint",
}


def _data(one: Input) -> dict[str, Any]:
    return one._asdict() | {"shape": one.shape.plain, "status": one.status.name.lower()}


def aliases_report(document: Document) -> Report:
    module, program = document.module, document.module.entry_layout
    inputs, aliases = donation_audit(module) if program else [], effective_aliases(module.aliases)
    parameters = {int(parameter.literal): Site(module.entry, parameter) for parameter in module.entry.parameters}
    groups = {
        status: sorted((one for one in inputs if one.status is status), key=lambda one: -(one.bytes or 0))
        for status in _BY_INTEREST
    }
    sizes = {status: format_bytes(sum(one.bytes or 0 for one in group)) for status, group in groups.items()}
    lines = [f"{len(groups[Donation.ALIASED]):,} of {plural(len(inputs), 'input')} aliased ({sizes[Donation.ALIASED]})"]
    for status in (Donation.MISSED, Donation.UNUSED, Donation.OFFERED):
        advice = "; donate those that the caller no longer needs" * (status is Donation.MISSED)
        lines += [f"{len(groups[status]):,} {status} (up to {sizes[status]}){advice}"] * bool(groups[status])
    faults = [
        (a, end_fault(program, a) or size_fault(program, a, lambda array: array.bytes)) for a in aliases if program
    ]
    broken = [
        Row([braced(a.output_index), input_name(a), fault], parameters.get(a.parameter), "error")
        for a, fault in (*faults, *repeated_inputs(aliases))
        if fault
    ]

    def row(one: Input) -> Row:
        number, output = (
            f"{one.parameter}{braced(one.parameter_index) if one.parameter_index else ''}",
            one.output_index,
        )
        cells = [
            one.name,
            number,
            one.shape.plain,
            size_cell(one.bytes),
            "" if output is None else braced(output),
            one.kind or one.status,
        ]
        return Row(cells, parameters.get(one.parameter), _BY_INTEREST[one.status])

    empty = (
        "The entry takes no array." if program else "Part of the module could not be read, so its inputs are unknown."
    )
    ordered = [one for group in groups.values() for one in group]
    return Report(
        lines if program else [],
        [
            Table("Faulty aliases", ["output", "input", "fault"], broken),
            Table("", ["argument", ">parameter", "shape", ">bytes", "output", "status"], lazily(ordered, row), empty),
        ],
        lambda: {
            "aliases": [alias._asdict() for alias in aliases],
            "donors": [donor._asdict() for donor in sorted(set(module.donors))],
            "unaliased": [_data(one) for one in inputs if one.status is not Donation.ALIASED],
            "inputs": list(map(_data, inputs)),
        },
    )
