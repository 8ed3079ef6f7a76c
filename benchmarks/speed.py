"""Runs each command and XLA's verifier in turn, and prints our time as a multiple of XLA's, beside its target."""

import compileall
import subprocess
import sys
import tempfile
from pathlib import Path

from generated_model import generated_model
from reference import HAS_REFERENCE, LLAMA, ORACLE, OURS, ROOT, SHARED, large_module, measured, oracle

RUNS_OF_VERIFY, RUNS_OF_OTHERS = 9, 3
VERIFY_TARGETS = {"Llama": (0.5, 0.7, 0.27), "29 MB": (0.5, 0.5, 0.49)}  # whole process, in process, peak memory


def other_commands(path):
    """Returns the target and the arguments of each other command. `diff` gets a copy with one opcode changed."""
    edited = path.with_name("edited.hlo")
    with path.open() as lines, edited.open("w") as copy:  # in pieces: a child's peak memory starts from its parent's
        for line in lines:
            copy.write(line.replace(" add(", " multiply(", 1))
            if " add(" in line:
                break
        copy.writelines(lines)
    return {
        **{name: (1.2, []) for name in ("summary", "cost", "advise", "outline", "memory", "collectives")},
        "timeline": (1.2, ["--chip", "tpu-v5e"]),
        "graph": (1.5, ["-o", path.with_suffix(".svg")]),
        "diff": (1.5, [edited]),
        "report": (2.5, ["-o", path.with_suffix(".html")]),
    }


def best(commands, runs):
    """The least seconds and the least peak memory of each command. They take turns, so that noise hits all alike."""
    rounds = [[measured(*command) for command in commands] for _ in range(runs)]
    assert all(status in (0, 1) for run in rounds for _, _, status in run)
    return [[min(run[number][figure] for run in rounds) for figure in (0, 1)] for number in range(len(commands))]


def ours_in_process(path):
    return float(subprocess.check_output([sys.executable, Path(__file__).with_name("in_process.py"), path]))


def xla_in_process(path):
    (times,) = oracle("time", path, "--repeat", 3)  # its first round would include its start-up
    return times["parse_seconds"] + times["verify_seconds"]


def verify_rows(name, path):
    """Yields what is measured, our figure, XLA's, their unit and the target for their ratio."""
    ours, xla = best([[OURS, "verify", path], [ORACLE, "verify", path]], RUNS_OF_VERIFY)
    inside = map(min, zip(*[(ours_in_process(path), xla_in_process(path)) for _ in range(RUNS_OF_OTHERS)]))
    whole_target, inside_target, memory_target = VERIFY_TARGETS[name]
    yield f"`verify` as a whole process, {name}", ours[0], xla[0], "s", whole_target
    yield f"`verify` in process, {name}", *inside, "s", inside_target
    yield f"Peak memory of `verify`, {name}", ours[1] / 2**20, xla[1] / 2**20, "MiB", memory_target


def other_rows(path):
    others = other_commands(path)
    commands = [[OURS, name, path, *arguments] for name, (_, arguments) in others.items()]
    (xla_seconds, _), *ours = best([[ORACLE, "verify", path], *commands], RUNS_OF_OTHERS)
    for (name, (target, _)), (seconds, _) in zip(others.items(), ours):
        yield f"`{name}`, 29 MB", seconds, xla_seconds, "s", target


def print_against_xla(scratch):
    """Prints the table, and returns the rows that miss their targets."""
    large = large_module(scratch)
    missed = []
    print("| | Times XLA's | Target | Ours | XLA's |\n|---|--:|--:|--:|--:|")
    for rows in (verify_rows("Llama", LLAMA), verify_rows("29 MB", large), other_rows(large)):
        for what, ours, xla, unit, target in rows:
            print(f"| {what} | {ours / xla:.2f} | {target} | {ours:.3g} {unit} | {xla:.3g} {unit} |", flush=True)
            if round(ours / xla, 2) > target:
                missed.append(what)
    return missed


def print_alone(scratch):
    path = generated_model(scratch)
    print(f"On a generated model of {path.stat().st_size >> 20} MiB:\n\n| | Seconds | MiB |\n|---|--:|--:|")
    for name, (_, arguments) in {"verify": (None, []), **other_commands(path)}.items():
        ((seconds, size),) = best([[OURS, name, path, *arguments]], RUNS_OF_OTHERS)
        print(f"| `{name}` | {seconds:.2f} | {size >> 20} |", flush=True)
    print(f"\nThe comparisons with XLA, on Llama and a TPU module, need the reference material in {SHARED}.")


def main():
    compileall.compile_dir(ROOT / "inspector", quiet=1)  # as installing does
    with tempfile.TemporaryDirectory() as scratch:
        if not HAS_REFERENCE:
            print_alone(scratch)
        elif missed := print_against_xla(scratch):
            raise SystemExit(f"missed: {'; '.join(missed)}")


if __name__ == "__main__":
    main()
