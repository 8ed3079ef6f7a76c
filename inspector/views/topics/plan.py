"""The best plans for a number of devices, and why the others lose."""

from collections.abc import Iterator

from inspector.base.formatting import format_bytes, format_seconds, plural, sentence, shell_word
from inspector.planning.answers import Plans
from inspector.views.report import JsonObject, Report
from inspector.views.table import BYTES, COUNT, SECONDS, Column, Row, Table, tabulate
from inspector.views.topics.what_if import mesh_text, outcome_data


def _headline(answer: Plans, chip: str, largest: str | None) -> Iterator[str]:
    best = answer.plans[0]
    where = f"{plural(best.devices, 'device')} of {chip}"
    what = f"{best.description}, with {mesh_text(best.mesh)}"
    if answer.largest:
        yield f"On {where}, the size {largest} can become {answer.largest:,}."
    if answer.largest_checkpointed:
        flags = " ".join(f"--checkpoint {shell_word(name)}" for name in answer.checkpoint)
        yield f"With checkpointing ({flags} in what-if), it can become {answer.largest_checkpointed:,}."
    if best.fits is False:
        yield f"None of {plural(answer.tried, 'plan')} fits on {where}. The closest is {what}: {best.reason}."
        yield "More devices or a smaller batch (--largest finds it) would help."
        return
    figures = f"takes a predicted {format_seconds(best.seconds or 0)} and peaks at {format_bytes(best.peak_bytes)}"
    yield f"The best of {plural(answer.tried, 'plan')} for {where} is {what}."
    yield f"A step {figures}."
    if best.fit and (note := best.fit.pool_caveat if best.fits else best.fit.text):
        yield sentence(note)


def _kind(description: str) -> str:
    """Returns it without the axes, which the mesh beside it shows."""
    return description.partition(" along ")[0].replace("parallel and tensor", "and tensor")


def _tables(answer: Plans) -> Iterator[Table]:
    columns = [Column("plan"), Column("mesh"), Column("step", SECONDS), Column("peak", BYTES), Column("sent", BYTES, 1)]
    rows = [
        Row(
            [
                f"{number}. {_kind(plan.description)}",
                mesh_text(plan.mesh),
                plan.seconds,
                plan.peak_bytes,
                plan.bytes_sent,
            ],
            role="" if plan.fits else "warning",
            notes=[plan.reason],
        )
        for number, plan in enumerate(answer.plans, 1)
    ]
    yield Table(columns, rows, "Each device, with the innermost axis last", is_digest=True)
    others = [Row([_kind(other.description), mesh_text(other.mesh)], notes=[other.reason]) for other in answer.others]
    yield Table(columns[:2], others, "Why others lose", is_digest=True)
    yield tabulate(
        answer.largest_by_plan,
        {
            columns[0]: lambda one: one.description,
            columns[1]: lambda one: mesh_text(one.mesh),
            Column("largest", COUNT): lambda one: one.size or "none fits",
        },
        title="The largest size under each plan",
    )


def _data(answer: Plans, chip: str) -> JsonObject:
    return {
        "chip": chip,
        "plans": [
            outcome_data(plan) | {key: getattr(plan, key) for key in ("description", "reason", "change", "code")}
            for plan in answer.plans
        ],
        "others": [other._asdict() for other in answer.others],
        "tried": answer.tried,
        "largest": answer.largest,
        "largest_checkpointed": answer.largest_checkpointed,
        "caveats": answer.caveats,
    }


def plan_report(answer: Plans, chip: str, largest: str | None, all_rows: bool) -> Report:
    """Returns the plans with the code of the best or, with `all_rows`, of each."""
    code = []
    for number, plan in enumerate(answer.plans[: None if all_rows else 1], 1):
        more = "; --all gives the others too" if len(answer.plans) > 1 and not all_rows else ""
        if plan.flags:
            code.append((f"Plan {number} as flags of what-if", " ".join(map(shell_word, plan.flags))))
        code.append((f"Plan {number} in JAX{more}", plan.code or "# It is the plan that you have."))
    headline = list(_headline(answer, chip, largest))
    return Report(
        lines=[*headline, *map(sentence, answer.caveats)],
        answer=headline,
        tables=list(_tables(answer)),
        code=code,
        data=lambda: _data(answer, chip),
    )
