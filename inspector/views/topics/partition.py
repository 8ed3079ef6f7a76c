"""What partitioning a module did."""

from math import isfinite
from typing import TYPE_CHECKING

from inspector.analysis.collectives.forecast import forecast_of
from inspector.base.formatting import format_bytes, id_ranges, plural
from inspector.ir.devices import Mesh
from inspector.partition.exchange import Purpose, Transfer, bytes_moved
from inspector.partition.partitioner import Partitioned, Placed
from inspector.views.report import JsonObject, Report, site_data
from inspector.views.table import BYTES, COUNT, Column, Row, Table, lazily
from inspector.views.topics.forecast import forecast_data, forecast_line, forecast_table

if TYPE_CHECKING:
    from inspector.evaluate.comparison import Comparison


def check_line(check: "Comparison") -> str:
    verdict = "Check passed" if check.passed else "Check FAILED"
    caveat = f"; {check.not_finite:,} are not finite in the original" if check.not_finite else ""
    return (
        f"{verdict}: the largest difference is {check.largest_difference:.3g}"
        f" over {plural(check.elements, 'element')}{caveat}"
    )


def moved_line(result: Partitioned) -> str:
    moved = format_bytes(bytes_moved(result.transfers))
    if any(transfer.executions is None for transfer in result.transfers):
        moved = f"at least {moved}"
    line = f"{plural(result.devices, 'device')}; {moved} moved in {plural(len(result.transfers), 'transfer')}"
    if result.transfers:
        line += f" (channel ids {id_ranges(transfer.channel for transfer in result.transfers)})"
    return line


def fallback_table(result: Partitioned) -> Table:
    rows = [
        Row([f.site.instruction.name, f.bytes, f.reason], f.site, "warning")
        for f in sorted(result.fallbacks, key=lambda f: -f.bytes)
    ]
    return Table(
        [Column("instruction"), Column("moves", BYTES), Column("why")], rows, title="These gather their operands"
    )


def _transfer_data(transfer: Transfer) -> JsonObject:
    fields = {key: getattr(transfer, key) for key in ("channel", "source", "target", "bytes", "purpose", "executions")}
    return site_data(transfer.consumer.site) | fields


def _check_data(check: "Comparison") -> JsonObject:
    numbers = {key: value if isfinite(value) else None for key, value in check._asdict().items()}
    return {**numbers, "passed": check.passed}


def partition_report(
    result: Partitioned, check: "Comparison | None" = None, mesh: Mesh | None = None, *, is_folded: bool = True
) -> Report:
    forecast = forecast_of(result.partitioning, mesh)
    by_purpose = {purpose: [t for t in result.transfers if t.purpose is purpose] for purpose in Purpose}
    totals = [
        Row([purpose, len(found), bytes_moved(found)], found[0].consumer.site)
        for purpose, found in by_purpose.items()
        if found
    ]
    inferred = sum(placed.is_inferred for placed in result.shardings)

    def row(placed: Placed) -> Row:
        cells = [
            placed.site.instruction.name,
            placed.shape.plain,
            "inferred" if placed.is_inferred else "annotated",
            str(placed.sharding),
        ]
        return Row(cells, placed.site, "faint" if placed.is_inferred else "")

    lines = [moved_line(result), f"{inferred:,} of {plural(len(result.shardings), 'sharding')} inferred"]
    if check:
        lines.append(check_line(check))
    sharding_columns = [Column("instruction"), Column("shape"), Column("origin"), Column("sharding")]
    return Report(
        lines=lines,
        tables=[
            forecast_table(forecast, is_folded=is_folded, title=forecast_line(forecast)),
            Table([Column("purpose"), Column("transfers", COUNT), Column("bytes", BYTES)], totals),
            fallback_table(result),
            Table(sharding_columns, lazily(result.shardings, row)),
        ],
        data=lambda: {
            "devices": result.devices,
            "bytes": bytes_moved(result.transfers),
            "collectives": forecast_data(forecast),
            "transfers": list(map(_transfer_data, result.transfers)),
            "fallbacks": [site_data(f.site) | {"reason": f.reason, "bytes": f.bytes} for f in result.fallbacks],
            "shardings": [
                site_data(p.site) | {"sharding": str(p.sharding), "inferred": p.is_inferred} for p in result.shardings
            ],
            "check": _check_data(check) if check else None,
        },
    )
