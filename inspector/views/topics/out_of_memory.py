"""The buffers that an out-of-memory error lists, and why they are padded."""

from collections.abc import Callable, Iterator, Sequence

from inspector.analysis.memory.padding import explain_padding
from inspector.base.formatting import dot_separated, format_bytes, plural, sentence
from inspector.formats.out_of_memory import MAIN_MEMORY, ListedBuffer, OutOfMemory
from inspector.program.op_name import parse_op_name
from inspector.views.blocks import Block, grouped
from inspector.views.report import Entry, Fact, JsonObject, Report
from inspector.views.table import BYTES, Cell, Column, Table, group_by, tabulate

_SPACE_NUMBERS = {MAIN_MEMORY: 0, "vmem": 1, "host": 5}
_LEAST_PADDING = 0.1  # of a buffer, to be worth explaining
_SMALL_SHARE = 0.25  # of the pool, for a program not to be what fills it
_SMALLEST_POOL = 3 << 30  # JAX's share of a GPU of 4 GiB, for a log that does not give its own
_HOW_TO_DUMP = (
    "To see the whole module, run again with XLA_FLAGS=--xla_dump_to=DIR and open DIR.",
    'If compiling fails, DIR still has the module before optimization, as does lowered.as_text("hlo").',
)


def _memory_name(memory: str) -> str:
    return "device memory" if memory == MAIN_MEMORY else memory.upper()


def _headline(error: OutOfMemory) -> str:
    kernel = error.kernel or "one kernel"
    sizes = [
        ("an allocation of {} failed", error.requested_bytes),
        (f"{kernel if error.is_scoped else 'the program'} needs {{}}", error.needed_bytes),
        ("the limit is {}", error.capacity_bytes),
        ("{} was free", error.free_bytes),
        ("{} could be reserved", error.reservable_bytes),
    ]
    figures = [phrase.format(format_bytes(size)) for phrase, size in sizes if size is not None]
    verb = "warned that it is short of" if error.is_only_warning else "ran out of"
    opening = f"XLA {verb} {'scoped ' if error.is_scoped else ''}{_memory_name(error.memory)}"
    if error.kernel and not (error.is_scoped and error.needed_bytes):
        opening += f" in {error.kernel}"
    return f"{opening}: {'; '.join(figures)}." if figures else f"{opening}."


def _caveats(error: OutOfMemory) -> Iterator[str]:
    if error.is_only_warning:
        yield "this is a warning and not a failure: the program may have gone on, perhaps more slowly"
    elif error.is_need_from_warning:
        yield "what the program needs is from the last warning of XLA's rematerialization before the error"
    if error.is_cut_off:
        yield "the report is cut off, so buffers or their details are missing"
    elif not error.buffers and not error.is_only_warning and not error.stopped_early:
        yield "the report lists no buffers; if XLA printed more, paste all of it"
    if error.has_other_reports:
        yield "the text holds several different reports, and this is the first"


def _diagnosis(error: OutOfMemory) -> str | None:
    """The result says what the figures imply, where that is more than that the program is too large."""
    if error.is_scoped and error.memory == "vmem":
        return "give the kernel smaller blocks, or raise --xla_tpu_scoped_vmem_limit_kib in LIBTPU_INIT_ARGS"
    if error.stopped_early:
        return "to have XLA go on and list the buffers, set --xla_tpu_impure_oom_fast_exit_threshold=-1"
    if error.requested_bytes is None or error.memory != MAIN_MEMORY or error.is_only_warning:
        return None
    if error.requested_bytes <= (error.free_bytes or 0):
        return "enough was free, but not in one piece: other arrays have fragmented the memory"
    held = "other arrays hold the memory; look for ones that are kept alive, such as an old state or a list of results"
    if error.reservable_bytes is not None:
        return f"the program was compiled to fit, so {held}"
    size = error.needed_bytes or error.requested_bytes
    if size > _SMALL_SHARE * (error.capacity_bytes or _SMALLEST_POOL):
        return None
    if error.needed_bytes:
        return f"the program is far smaller than the pool, so {held}"
    return "the allocation is far smaller than the pool, so other arrays hold the memory, in this program or outside it"


def _name(buffer: ListedBuffer) -> str:
    parts = parse_op_name(buffer.op_name or "")
    operation = f"{'/'.join(parts.scope)} {parts.operation}".strip()
    own = buffer.instruction or buffer.label
    if operation and own:
        return f"{operation} ({own})"
    return operation or own or buffer.allocation_type or "unnamed"


def _table(memory: str, buffers: Sequence[ListedBuffer]) -> Table:
    is_padded = any(buffer.padding_bytes for buffer in buffers)
    cells: dict[Column, Callable[[ListedBuffer], Cell]] = {
        Column("value"): _name,
        Column("bytes", BYTES): lambda buffer: buffer.bytes,
        Column("padding", BYTES): lambda buffer: buffer.padding_bytes if is_padded else "",
        Column("shape", optional=1): lambda buffer: buffer.shape.plain if buffer.shape else "",
        Column("source"): lambda buffer: buffer.source or "",
        Column("holds", optional=2): lambda buffer: (buffer.tag or "").partition(". ")[0],
    }
    total = format_bytes(sum(buffer.bytes for buffer in buffers))
    title = f"The largest in {_memory_name(memory)}: {plural(len(buffers), 'buffer')}, {total}"
    return tabulate(buffers, cells, title=title)._replace(is_digest=False)


def listed_blocks(error: OutOfMemory) -> Block:
    """Returns the listed buffers of the memory that ran out, by scope."""

    def levels(buffer: ListedBuffer) -> list[str]:
        parts = parse_op_name(buffer.op_name or "")
        return [*parts.scope, parts.operation or _name(buffer)]

    def block_of(name: str, buffers: list[ListedBuffer]) -> Block:
        are_arguments = all(buffer.allocation_type == "parameter" for buffer in buffers)
        return Block(name, sum(buffer.bytes for buffer in buffers), "argument" if are_arguments else "temporary")

    buffers = [buffer for buffer in error.buffers if buffer.memory == error.memory]
    return block_of("", buffers)._replace(children=grouped(buffers, levels, block_of))


def _padding_reason(buffer: ListedBuffer) -> str:
    return explain_padding(buffer.shape) if buffer.shape and buffer.padding_bytes else ""


def _padding_entry(alike: Sequence[ListedBuffer]) -> Entry:
    first = alike[0]
    padding = format_bytes(sum(buffer.padding_bytes or 0 for buffer in alike))
    total = format_bytes(sum(buffer.bytes for buffer in alike))
    what = _name(first) if len(alike) == 1 else plural(len(alike), "buffer")
    text = "The report does not show which dimension is padded."
    details = []
    if reason := _padding_reason(first):
        text = f"In {first.shape}, {reason}, to fill whole tiles."
        details.append(("help", "reshape or transpose the array so that its last two dimensions are large ones"))
    return Entry(dot_separated(f"{padding} of {total} is padding", what, first.source), text, details)


def _padding_entries(buffers: Sequence[ListedBuffer]) -> list[Entry]:
    """Returns an entry for each group of alike buffers, the most padding first."""
    padded = [buffer for buffer in buffers if (buffer.padding_bytes or 0) > _LEAST_PADDING * buffer.bytes]
    groups = group_by(padded, lambda buffer: (buffer.shape, buffer.source), lambda buffer: buffer.padding_bytes or 0)
    return list(map(_padding_entry, groups))


def _buffer_data(buffer: ListedBuffer) -> JsonObject:
    parts = parse_op_name(buffer.op_name) if buffer.op_name else None
    return {
        "computation": None,
        "instruction": buffer.instruction,
        "label": buffer.label,
        "shape": str(buffer.shape) if buffer.shape else None,
        "bytes": buffer.bytes,
        "padding_bytes": buffer.padding_bytes,
        "padding_reason": _padding_reason(buffer) or None,
        "kind": {"parameter": "argument", "HLO temp": "temporary"}.get(buffer.allocation_type or ""),
        "allocation_type": buffer.allocation_type,
        "tag": buffer.tag,
        "operation": parts.operation if parts else None,
        "scope": "/".join(parts.scope) if parts and parts.scope else None,
        "phase": parts.phase if parts else None,
        "source": buffer.source,
    }


def out_of_memory_report(error: OutOfMemory) -> Report:
    by_memory: dict[str, list[ListedBuffer]] = {error.memory: []}
    for buffer in error.buffers:
        by_memory.setdefault(buffer.memory, []).append(buffer)
    caveats = list(_caveats(error))
    lines = [_headline(error), *map(sentence, caveats)]
    diagnosis = _diagnosis(error)
    if diagnosis:
        lines.append(sentence(diagnosis))
    padded = _padding_entries(error.buffers)

    def data() -> JsonObject:
        return {
            "estimate": False,
            "caveats": caveats,
            "xla": None,
            "out_of_memory": {
                "memory": error.memory,
                "only_a_warning": error.is_only_warning,
                "scoped": error.is_scoped,
                "kernel": error.kernel,
                "needed_bytes": error.needed_bytes,
                "capacity_bytes": error.capacity_bytes,
                "requested_bytes": error.requested_bytes,
                "free_bytes": error.free_bytes,
                "reservable_bytes": error.reservable_bytes,
                "diagnosis": diagnosis,
                "totals": dict(error.totals),
                "cut_off": error.is_cut_off,
            },
            "spaces": [
                {
                    "space": _SPACE_NUMBERS.get(memory),
                    "memory": memory,
                    "peak_bytes": error.needed_bytes if memory == error.memory else None,
                    "at": None,
                    "live": list(map(_buffer_data, buffers)),
                }
                for memory, buffers in by_memory.items()
            ],
        }

    return Report(
        lines=[*lines, *_HOW_TO_DUMP],
        facts=[Fact(name, format_bytes(size)) for name, size in error.totals],
        tables=[_table(memory, buffers) for memory, buffers in by_memory.items() if buffers],
        entries=padded,
        entries_title="padding" if padded else "",
        data=data,
    )
