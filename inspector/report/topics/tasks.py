"""CPU parallel task assignment."""

from inspector.analysis.performance.cpu_tasks import HOST_CORES, MAX_PARALLELISM, Assignment, assign_tasks
from inspector.ir.formatting import joined, plural
from inspector.report.render.model import Report, Row, Table, lazily, size_cell
from inspector.session.document import Document, Unsound


def tasks_report(document: Document, max_parallelism: int = MAX_PARALLELISM, host_cores: int = HOST_CORES) -> Report:
    try:
        assignments = assign_tasks(document.sound_index("Task assignment"), max_parallelism, host_cores)
    except Unsound as error:
        return Report([f"{error}."], [], lambda: {"changed": None, "instructions": []})
    split = sum(bool(one.partitions) for one in assignments)

    def row(one: Assignment) -> Row:
        site, partitions = (
            document.site_named(one.computation, one.instruction),
            f"[{joined(one.partitions)}]" if one.partitions else "",
        )
        cells = [
            one.instruction,
            site.instruction.opcode,
            one.flops,
            one.transcendentals,
            size_cell(one.bytes),
            one.tasks,
            partitions,
            one.reason,
        ]
        return Row(cells, site, "" if one.partitions else "faint")

    ordered = sorted(assignments, key=lambda one: (not one.partitions, -(one.bytes or 0)))
    setting = f"with at most {plural(max_parallelism, 'task')} on {plural(host_cores, 'core')}"
    return Report(
        [f"XLA's CPU backend would split {split:,} of {plural(len(assignments), 'instruction')}, {setting}"],
        [
            Table(
                "",
                ["instruction", "opcode", ">flops", ">transcendentals", ">bytes", ">tasks", "partitions", "why"],
                lazily(ordered, row),
            )
        ],
        lambda: {
            "changed": bool(split),
            "max_parallelism": max_parallelism,
            "host_cores": host_cores,
            "instructions": [one._asdict() for one in assignments],
        },
    )
