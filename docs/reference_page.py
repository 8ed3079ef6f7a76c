"""Builds the text of reference.md from the product itself: its commands, its JSON, its rules, its keys and its API."""

import inspect
import re
import tempfile
import tomllib
from collections import defaultdict
from enum import Enum
from pathlib import Path

import click
from promises import json_promises, write_inputs

import inspector
from inspector.base import limits
from inspector.chips.chip_files import shipped_chips
from inspector.cli.main import commands
from inspector.verify.registry import RULES
from inspector.views.topics import rules  # noqa: F401  (it imports every rule, which registers them)
from widgets.commands import KEYS

NOTES = tomllib.loads(Path(__file__).with_name("json_notes.toml").read_text())
COMMON_KEYS = {"schema", "caveats", "file", "module", "profile"}
UNLISTED_OBJECTS = re.compile(r"\.(mesh|change|caveats|teraflops|rates|children)\b|\.summary\b")  # see the notes
SHARED_BY = 4  # a flag of so many commands is explained once
BUILT_BY_USERS = (inspector.Sharding, inspector.AliasConfig, inspector.DonorConfig, inspector.Reachability)
INTERNAL_MEMBERS = {"grid", "subgroup", "is_tuple", "parts", "is_manual", "tile_dims", "for_leaves"}


def code(names, separator=", "):
    return separator.join(f"`{name}`" for name in names)


def table(heading, rows):
    def line(cells):
        return "| " + " | ".join(str(cell).replace("|", r"\|") for cell in cells) + " |"

    return ["", line(heading), "|---" * len(heading) + "|", *map(line, rows)]


def in_one_line(docstring):
    return " ".join((docstring or "").split())


def flag_rows(command):
    """Yields each flag's name, its spelling with its value, and what it does."""
    context = click.Context(command)
    for option in command.params:
        if isinstance(option, click.Option):
            yield option.opts[-1], option.get_help_record(context)[0], option.help or ""


def command_lines():
    every = [commands.get_command(None, name) for name in commands.list_commands(None)]
    users = defaultdict(list)
    for command in every:
        for row in flag_rows(command):
            users[row].append(command)
    shared = [row for row, having in users.items() if len(having) >= SHARED_BY]
    yield from ("", "## Commands", "", "Several commands take these flags.")
    yield from table(("Flag", "What it does"), ((f"`{spelling}`", text) for _, spelling, text in shared))
    for command in every:
        rows = list(flag_rows(command))
        arguments = " ".join(command.collect_usage_pieces(click.Context(command))[1:])
        yield from ("", f"### `{command.name} {arguments}`", "", in_one_line(command.help))
        if common := [row[0] for row in rows if row in shared]:
            yield f"It takes {code(common)}."
        if own := [(f"`{row[1]}`", row[2]) for row in rows if row not in shared]:
            yield from table(("Flag", "What it does"), own)


def json_objects():
    """Returns the keys that each command printed on the examples, by the path of the object that holds them."""
    with tempfile.TemporaryDirectory() as folder:
        write_inputs(Path(folder))
        printed = [line.split(" ", 2)[1:] for line in json_promises(Path(folder)) if line.startswith("json ")]
    objects = defaultdict(lambda: defaultdict(dict))
    for command, path in printed:
        parent, _, key = path.rpartition(".")
        if not UNLISTED_OBJECTS.search(parent) and (parent or key not in COMMON_KEYS):
            objects[command][parent.removeprefix(".")][key] = None
    return objects


def json_lines():
    yield from ("", "## JSON", "", NOTES["all"].strip())
    for command, objects in json_objects().items():
        alike = defaultdict(list)
        for path, keys in objects.items():
            alike[tuple(keys)].append(path)
        yield from ("", f"### JSON of `{command}`")
        rows = ((code(filter(None, paths)) or "The top", code(keys)) for keys, paths in alike.items())
        yield from table(("Object", "Keys"), rows)
        if command in NOTES:
            yield from ("", NOTES[command].strip())


def rule_lines():
    yield from ("", "## Rules", "", "`hlo-inspect rules NAME` gives a rule's thresholds and an example.")
    by_category = defaultdict(list)
    for rule in sorted(RULES.values()):
        severity = " / ".join(rule.level.value) if len(set(rule.level.value)) > 1 else rule.level.value[0]
        by_category[rule.category].append((f"`{rule.name}`", severity, rule.summary))
    for category, rows in sorted(by_category.items()):
        yield from ("", f"### Rules: {category}")
        yield from table(("Rule", "Under `strict` / `compiler` / `xla`", "What it asks"), rows)


def key_lines():
    yield from ("", "## Keys")
    yield from table(
        ("Key", "What it does"), ((code(keys.split(), " "), text) for rows in KEYS.values() for keys, text in rows)
    )


def call_row(name, function):
    signature = inspect.signature(function)
    bare = [one.replace(annotation=one.empty) for one in signature.parameters.values() if one.name != "self"]
    shown = re.sub(r"=<(?:function .*? at 0x\w+|[^=]*)>", "=...", str(inspect.Signature(bare)))
    return f"`{name}{shown}`", in_one_line(function.__doc__)


def member_rows(kind):
    for name, member in vars(kind).items():
        if name.startswith("_") or name in INTERNAL_MEMBERS:
            continue
        if callable(getattr(kind, name)):
            yield call_row(name, getattr(kind, name))
        elif isinstance(member, property):
            yield f"`{name}`", in_one_line(member.__doc__)


def type_text(kind):
    text = in_one_line(kind.__doc__.partition("\n\n")[0])
    return f"{text} One of {code(kind.__members__)}." if issubclass(kind, Enum) else text


def api_lines():
    values = {name: getattr(inspector, name) for name in sorted(inspector.__all__)}
    types = {name: value for name, value in values.items() if isinstance(value, type)}
    yield from ("", "## Python")
    yield from table(("Function", "What it gives"), (call_row(*one) for one in values.items() if one[0] not in types))
    yield from table(("Type", "What it is"), ((f"`{name}`", type_text(kind)) for name, kind in types.items()))
    for kind in BUILT_BY_USERS:
        yield from ("", f"### `{kind.__name__}`")
        yield from table(("Member", "What it does"), member_rows(kind))


def chip_lines():
    rows = (
        (
            f"`{name}`",
            chip.memory_gib,
            chip.teraflops["bf16"],
            chip.rates.measured or f"Nothing; like {chip.rates.like}",
        )
        for name, chip in shipped_chips().items()
    )
    yield from ("", "## Chips")
    yield from table(("`--chip`", "Usable GiB", "bf16 TFLOP/s", "What its rates were measured on"), rows)


def limit_lines():
    described = re.findall(r"^(\w+) = .*  # (.*)$", inspect.getsource(limits), re.MULTILINE)
    yield from ("", "## Size limits", "", "A command that would exceed one says so.")
    yield from table(("At most", "Of"), ((f"{getattr(limits, name):,}", text) for name, text in described))


def reference_text():
    sections = (command_lines, json_lines, rule_lines, key_lines, api_lines, chip_lines, limit_lines)
    opening = ["# Reference", "", "<!-- docs/generate.py writes this page. -->"]
    return "\n".join([*opening, *(line for section in sections for line in section())]) + "\n"
