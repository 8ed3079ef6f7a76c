"""Lowers and compiles the programs in jax_programs/, and checks that none of their HLO gets an error."""

import argparse
import contextlib
import io
import json
import os
import subprocess
import sys
import tempfile
from collections import Counter, defaultdict
from pathlib import Path

from inspector.cli.main import run

REPORTS = ("summary", "collectives", "memory", "shardings")


def write_dumps(python, folder, names):
    """Whether JAX took every program."""
    environment = os.environ | {
        "JAX_PLATFORMS": "cpu",
        "XLA_FLAGS": "--xla_force_host_platform_device_count=8",
        "TF_CPP_MIN_LOG_LEVEL": "2",
    }
    command = [python, "-m", "jax_programs", folder.absolute(), *names]
    return subprocess.run(command, cwd=Path(__file__).parent, env=environment).returncode == 0


def command(*arguments):
    """The exit status, output and error output of hlo-inspect."""
    out, err = io.StringIO(), io.StringIO()
    with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
        status = run(list(map(str, arguments)))
    return status, out.getvalue(), err.getvalue().strip()


def problems_of(path, counts):
    """Yields a kind and a description for each error, warning and failed command. Adds what it ran to `counts`."""
    status, out, err = command("verify", path, "--format", "json")
    modules = json.loads(out)["files"] if out else []
    counts["modules"] += len(modules)
    if status not in (0, 1) or not modules:
        yield "failed verify", f"{path}: {err or out}"
    for module in modules:
        for found in module["diagnostics"]:
            if found["severity"] != "note":
                yield f"{found['severity']}[{found['rule']}]", f"{module['path']}:{found['line']}: {found['message']}"
    for report in REPORTS:
        status, out, err = command(report, path)
        counts["reports"] += 1
        if status or not out:
            yield f"failed {report}", f"{path}: {err}"


def check(folder):
    """Prints each kind of problem, with an example from each program. Returns whether all are only warnings."""
    counts = Counter()
    examples = defaultdict(dict)
    programs = sorted(folder.iterdir())
    for program in programs:
        for path in sorted(program.iterdir()):
            for kind, description in problems_of(path, counts):
                counts[kind] += 1
                examples[kind].setdefault(program, description)
    for kind, by_program in sorted(examples.items()):
        print(f"{kind}: {counts[kind]}", *by_program.values(), sep="\n  ")
    failures = sum(counts[kind] for kind in examples if not kind.startswith("warning"))
    print(f"{len(programs)} programs, {counts['modules']} modules, {counts['reports']} reports: {failures} errors")
    return counts["modules"] > 0 and not failures


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="PROGRAM", help="the programs to compile (default: all)")
    source = parser.add_mutually_exclusive_group(required=True)
    source.add_argument("--python", type=os.path.abspath, help="the path of a Python with jax, scipy, flax and optax")
    source.add_argument("--reuse", type=Path, metavar="FOLDER", help="check the dumps that an earlier run kept")
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="write the dumps to this new folder")
    arguments = parser.parse_args()
    if arguments.reuse:
        return check(arguments.reuse)
    with tempfile.TemporaryDirectory() as scratch:
        folder = arguments.keep or Path(scratch, "dumps")
        if folder.exists():
            parser.error(f"{folder} exists already")
        folder.mkdir(parents=True)
        is_complete = write_dumps(arguments.python, folder, arguments.names)
        return check(folder) and is_complete


if __name__ == "__main__":
    sys.exit(0 if main() else 1)
