"""Lists the promises that the installed code keeps, one to a line. To record those of a new release, run at its commit:

python tests/promises.py > tests/data/promises/VERSION.txt
"""

import enum
import inspect
import io
import json
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from contextlib import redirect_stderr, redirect_stdout
from functools import cached_property
from pathlib import Path
from unittest import mock

import click
from building_profiles import tpu_profile
from building_protos import PROTOS
from dump_folder import write_dump
from helpers import DATA, ROOT, sample, text_of
from shared_inputs import TPU

import inspector
from inspector.cli.main import commands, run

TINY_LM = ROOT / "sample_modules" / "tiny_lm"
PROTOCOLS = {"__iter__", "__len__", "__bool__"}
KEYED_BY_THE_INPUT = {"opcodes", "attributes", "by_scope", "by_argument", "by_kind", "by_operand_type", "totals"}
KEYED_BY_THE_INPUT |= {"waiting", "bytes_sent_by_axes", "shard", "constrain", "resize", "matmuls"}
OPAQUE = {"flat", "origin", "consumer"}  # fields that hold the partitioner's own working


def is_ours(value):
    return type(value).__module__.startswith("inspector.")


def signature_promises(name, function):
    parameters = [one for one in inspect.signature(function).parameters.values() if one.name != "self"]
    yield f"required {name}: {' '.join(one.name for one in parameters if one.default is one.empty)}".rstrip()
    for position, one in enumerate(parameters):
        if one.kind in (one.POSITIONAL_ONLY, one.POSITIONAL_OR_KEYWORD):
            yield f"argument {name}: {one.name} at position {position}"
        if one.kind in (one.KEYWORD_ONLY, one.POSITIONAL_OR_KEYWORD):
            yield f"argument {name}: {one.name} by keyword"
        if one.kind is one.VAR_POSITIONAL:
            yield f"argument {name}: any number from position {position}"
        if one.default is not one.empty and not callable(one.default):
            yield f"default {name}: {one.name}={getattr(one.default, 'value', one.default)!r}"


def members_of(kind):
    """The public names that a class of ours defines or inherits from another."""
    ours = [base for base in kind.__mro__ if base.__module__.startswith("inspector.")]
    names = {name for base in ours for name in (*vars(base), *inspect.get_annotations(base))}
    return sorted(name for name in names if not name.startswith("_") or name in PROTOCOLS)


def api_promises(is_public):
    for name in inspector.__all__:
        yield f"name {name}"
        value = getattr(inspector, name)
        if not isinstance(value, type):
            yield from signature_promises(name, value)
        elif issubclass(value, enum.Enum):
            yield from (f"member {name}.{key} = {one.value!r}" for key, one in value.__members__.items())
        else:
            if name in ("AliasConfig", "DonorConfig", "Reachability"):  # the manual has the user build these
                yield from signature_promises(name, value)
            for member in members_of(value):
                if is_public(value, member):
                    yield f"member {name}.{member}"
                    if callable(getattr(value, member, None)) and member not in PROTOCOLS:
                        yield from signature_promises(f"{name}.{member}", getattr(value, member))


def field_promises(path, value, is_public, depth=0):
    """The fields of a result, by the way to reach them, so that its class may be renamed."""
    if isinstance(value, enum.Enum):
        yield from (f"field {path} may be {name}" for name in type(value).__members__)
    elif isinstance(value, inspector.Module | inspector.Computation | inspector.Instruction | inspector.Sharding):
        yield f"field {path} is a {type(value).__name__}"
    elif is_ours(value) and not isinstance(value, Mapping | list) and depth < 3:
        for member in members_of(type(value)):
            if is_public(type(value), member):
                yield f"field {path}.{member}"
                if member not in OPAQUE:
                    yield from field_promises(f"{path}.{member}", getattr(value, member), is_public, depth + 1)
    elif isinstance(value, list) or (isinstance(value, tuple) and not is_ours(value)):
        for element in value[:4]:
            yield from field_promises(f"{path}[]", element, is_public, depth)


def changed_pair():
    old = text_of("x = f32[4] parameter(0)  gone = f32[4] tanh(x)  ROOT y = f32[4] negate(x)")
    new = text_of("x = f32[4] parameter(0)  c = s32[] constant(1)  ROOT y = f32[4] negate(x), sharding={replicated}")
    return old, new.replace("HloModule m", "HloModule m, num_partitions=2")


def result_promises(folder, is_public):
    def load(name):
        return inspector.load(sample(name))

    shape, sharding = inspector.parse_shape("f32[5,8]"), inspector.parse_sharding("{devices=[2,1]<=[2]}")
    results = {
        "verify_module()": inspector.verify_module(load("broken_cycle")),
        "collectives()": inspector.collectives(load("train_step"), mesh={"data": 2, "model": 4}),
        "memory()": inspector.memory(load("train_step")),
        "donation_audit()": inspector.donation_audit(load("aliases")),
        "channels()": inspector.channels(load("channels")),
        "assign_tasks()": inspector.assign_tasks(load("cpu_tasks")),
        "shardings()": inspector.shardings(load("shardings")),
        "diff()": inspector.diff(*map(inspector.parse, changed_pair())),
        "extract()": inspector.extract(load("reachability"), "last"),
        "partition_module()": inspector.partition_module(load("halo_convolution")),
        "outline()": inspector.outline(load("train_step")),
        "cost()": inspector.cost(inspector.load(folder / "profile")),
        "advise()": inspector.advise(inspector.load(TINY_LM)),
        "timeline()": inspector.timeline(load("train_step"), chip="h100"),
        "parse_shape()": shape,
        "Sharding.tile()": sharding.tile(shape, 1),
        "list(AliasConfig)": list(inspector.AliasConfig.of(load("aliases"))),
        "list(DonorConfig)": list(inspector.DonorConfig.of(load("aliases"))),
    }
    for path, result in results.items():
        yield from field_promises(path, result, is_public)


def flag_promises():
    context = click.Context(commands)
    yield from (f"flag {flag}" for one in commands.params for flag in one.opts)
    for name in commands.list_commands(context):
        yield f"command {name}"
        parameters = commands.get_command(context, name).params
        for position, one in enumerate(one for one in parameters if isinstance(one, click.Argument)):
            yield f"command {name} has argument {position}"
            if one.nargs == -1:
                yield f"command {name} repeats argument {position}"
            if not one.required:
                yield f"command {name} may omit argument {position}"
        for option in (one for one in parameters if isinstance(one, click.Option)):
            for flag in (*option.opts, *option.secondary_opts):
                yield f"flag {name} {flag} takes {0 if option.is_flag else option.nargs}"
                if option.multiple:
                    yield f"flag {name} {flag} repeats"
                yield from (f"flag {name} {flag} {choice}" for choice in getattr(option.type, "choices", ()))


def command(*arguments):
    """The exit status and standard output."""
    with redirect_stdout(io.TextIOWrapper(io.BytesIO(), "utf-8")) as out, redirect_stderr(io.StringIO()):
        status = run(list(map(str, arguments)))
    out.seek(0)
    return status, out.read()


def key_paths(path, value):
    if isinstance(value, dict):
        for key, inner in value.items():
            yield f"{path}.{key}"
            if key in KEYED_BY_THE_INPUT and isinstance(inner, dict):
                yield from key_paths(f"{path}.{key}", list(inner.values()))
            else:
                yield from key_paths(f"{path}.{key}", inner)
    elif isinstance(value, list):
        for inner in value:
            yield from key_paths(f"{path}[]", inner)


def write_inputs(folder):
    old, new = changed_pair()
    texts = {
        "old": old,
        "new": new,
        "warned": text_of("x = f32[4] parameter(0)  ROOT y = f32[8] bitcast(x)"),
        "ordered": text_of("x = f32[] parameter(0)  y = f32[] negate(x)  z = f32[] abs(x), control-predecessors={y}"),
        "gathered": text_of(
            "x = f32[8] parameter(0), sharding={devices=[2]<=[2]}"
            '  ROOT y = f32[8] custom-call(x), custom_call_target="f", sharding={devices=[2]<=[2]}',
            "num_partitions=2",
        ),
        "prose": "Dear reader,\n",
        "budget": "collectives.all.count = 0\n",
        "out-of-memory": TPU,
    }
    for name, text in texts.items():
        (folder / name).write_text(text)
    (folder / "profile").write_bytes(tpu_profile())
    write_dump(folder / "dump")


def json_promises(folder):
    step, cycle, mesh = sample("train_step"), sample("broken_cycle"), ("--mesh", "data=2,model=4")
    runs = [
        ("verify", cycle, step, folder / "prose"),
        ("rules",),
        ("rules", "cycle"),
        ("summary", step, *mesh),
        ("summary", cycle),
        ("show", cycle, "scaled"),
        ("show", folder / "ordered", "z"),
        ("show", sample("sharded_mlp"), "w_in"),
        ("show", step, inspector.collectives(inspector.load(step))[0].instruction),
        ("collectives", step, *mesh),
        ("collectives", DATA / "gpu-pipeline.hlo"),
        ("memory", step),
        ("aliases", sample("aliases")),
        ("shardings", sample("shardings")),
        ("shardings", sample("sharded_mlp"), "--instruction", "w_in"),
        ("shardings", sample("sharded_mlp"), "--device", 1),
        ("channels", sample("channels")),
        ("reach", sample("reachability"), "first", "last"),
        ("reach", cycle, "shifted", "scaled"),
        ("tasks", sample("cpu_tasks")),
        ("partition", sample("halo_convolution"), "--check"),
        ("partition", folder / "gathered"),
        ("extract", sample("reachability"), "last"),
        ("diff", folder / "old", folder / "new"),
        ("passes", folder / "dump", "--first", "all-gather"),
        ("passes", folder / "dump", "--instruction", inspector.load(folder / "dump").entry.root.name),
        ("outline", step, "--depth", 1),
        ("cost", step, "--chip", "h100"),
        ("cost", folder / "profile"),
        ("advise", TINY_LM),
        ("diff", TINY_LM, TINY_LM.with_name("tiny_lm_fixed")),
        ("collectives", sample("sharded_mlp")),
        ("memory", PROTOS / "convnet-after.hlo.pb.gz"),
        ("memory", folder / "out-of-memory"),
        ("timeline", step, "--chip", "h100"),
        ("what-if", TINY_LM, "--chip", "h100", "--drop-constraint", "tiny_lm.py:52"),
        ("plan", sample("sharded_mlp"), "--chip", "h100"),
    ]
    for arguments in runs:
        data = json.loads(command(*arguments, "--format", "json")[1])
        yield from key_paths(f"json {arguments[0]} ", data)
        if arguments == ("rules",):
            yield from (f"rule {one['rule']}" for one in data["rules"])


def status_on_interrupt():
    with mock.patch("sys.stdin") as stdin:
        stdin.buffer.read.side_effect = stdin.read.side_effect = KeyboardInterrupt
        return command("summary", "-")[0]


def status_on_closed_pipe():
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer) as pipe:
        package_parent = Path(inspector.__file__).parents[1]
        return subprocess.run([sys.executable, "-m", "inspector", "rules"], stdout=pipe, cwd=package_parent).returncode


def status_promises(folder):
    cycle, graph = sample("broken_cycle"), sample("reachability")
    runs = {
        "verify passes": ("verify", graph),
        "verify finds an error": ("verify", cycle),
        "verify finds a warning": ("verify", folder / "warned"),
        "verify finds a denied warning": ("verify", folder / "warned", "--deny-warnings"),
        "verify finds only an ignored error": ("verify", cycle, "--ignore", "cycle"),
        "a budget is broken": ("verify", sample("train_step"), "--budget", folder / "budget"),
        "a file is not HLO": ("verify", folder / "prose"),
        "a file is missing and another has errors": ("verify", folder / "missing", cycle),
        "a path with errors is opened with no terminal": (cycle,),
        "a report is of a module with errors": ("summary", cycle),
        "reach answers no": ("reach", graph, "last", "first"),
        "an instruction does not exist": ("show", graph, "nothing"),
        "diff finds nothing": ("diff", folder / "old", folder / "old"),
        "diff finds a difference": ("diff", folder / "old", folder / "new"),
        "partition refuses": ("partition", cycle),
        "advise finds something": ("advise", TINY_LM),
        "a module with errors is converted": ("convert", cycle),
        "a module with errors gets a report": ("report", cycle, "-o", folder / "report.md"),
        "a profile does not match": ("cost", graph, "--trace", folder / "profile"),
        "an out-of-memory report is verified": ("verify", folder / "out-of-memory"),
        "a flag does not exist": ("verify", graph, "--no-such-flag"),
    }
    for when, arguments in runs.items():
        yield f"status {command(*arguments)[0]} when {when}"
    yield f"status {status_on_interrupt()} when interrupted"
    yield f"status {status_on_closed_pipe()} when the pipe is closed"


def promises(folder, is_public=lambda kind, member: True):
    """Every promise that the installed code keeps, once each."""
    write_inputs(folder)
    found = [
        *api_promises(is_public),
        *result_promises(folder, is_public),
        *flag_promises(),
        *status_promises(folder),
        *json_promises(folder),
    ]
    return list(dict.fromkeys(found))


def record():
    """Prints the promises. The IR is mostly internal, so of its members only those that the manual names count."""
    documented = set(re.findall(r"[`.](\w+)", (ROOT / "docs/python.md").read_text()))
    members = (ROOT / "docs/reference.md").read_text().partition("### `Sharding`")[2]
    documented.update(re.findall(r"^\| `(\w+)", members, re.MULTILINE))

    def is_public(kind, member):
        if (field := getattr(kind, "__dataclass_fields__", {}).get(member)) and not field.repr:
            return False
        if kind in (inspector.AliasConfig, inspector.DonorConfig, inspector.Reachability, inspector.Diagnostic):
            return True
        if kind.__name__ in inspector.__all__ or kind.__module__ == type(inspector.parse_shape("f32[]")).__module__:
            return member in documented
        is_field = member in getattr(kind, "_fields", ()) or member in getattr(kind, "__dataclass_fields__", ())
        return is_field or member in PROTOCOLS or isinstance(getattr(kind, member, None), property | cached_property)

    with tempfile.TemporaryDirectory() as folder:
        print("\n".join(promises(Path(folder), is_public)))


if __name__ == "__main__":
    record()
