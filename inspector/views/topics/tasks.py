"""CPU parallel task assignment."""

from inspector.analysis.cpu_tasks.assignment import HOST_CORES, MAX_PARALLELISM, Assignment, assign_tasks
from inspector.base.formatting import joined, plural
from inspector.session.document import Document, Unsound
from inspector.views.report import Report
from inspector.views.table import BYTES, COUNT, Column, Row, Table, lazily

_COLUMNS = (
    Column("instruction"),
    Column("opcode", optional=2),
    Column("flops", COUNT, optional=1),
    Column("transcendentals", COUNT, optional=3),
    Column("bytes", BYTES),
    Column("tasks", COUNT),
    Column("partitions"),
    Column("why"),
)


def tasks_report(document: Document, max_parallelism: int = MAX_PARALLELISM, host_cores: int = HOST_CORES) -> Report:
    try:
        assignments = assign_tasks(document.require_valid("Task assignment"), max_parallelism, host_cores)
    except Unsound as error:
        reason = f"{error}."
        return Report([reason], data=lambda: {"changed": None, "instructions": [], "caveats": [reason]})
    split = sum(bool(assignment.partitions) for assignment in assignments)

    def row(assignment: Assignment) -> Row:
        site = document.site_named(assignment.computation, assignment.instruction)
        partitions = f"[{joined(assignment.partitions)}]" if assignment.partitions else ""
        cells = [
            assignment.instruction,
            site.instruction.opcode,
            assignment.flops,
            assignment.transcendentals,
            assignment.bytes,
            assignment.tasks,
            partitions,
            assignment.reason,
        ]
        return Row(cells, site, "" if assignment.partitions else "faint")

    ordered = sorted(assignments, key=lambda assignment: (not assignment.partitions, -(assignment.bytes or 0)))
    setting = f"with at most {plural(max_parallelism, 'task')} on {plural(host_cores, 'core')}"
    return Report(
        lines=[f"XLA's CPU backend would split {split:,} of {plural(len(assignments), 'instruction')}, {setting}"],
        tables=[Table(_COLUMNS, lazily(ordered, row))],
        data=lambda: {
            "changed": bool(split),
            "max_parallelism": max_parallelism,
            "host_cores": host_cores,
            "instructions": [assignment._asdict() for assignment in assignments],
        },
    )
