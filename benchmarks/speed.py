"""Runs `hlo-inspect verify` and XLA's verifier in turn, and prints the ratios of the best of five."""

import compileall
import subprocess
import sys
import tempfile
from pathlib import Path

from generated_model import generated_model
from reference import HAS_REFERENCE, LLAMA, ORACLE, OURS, ROOT, SHARED, large_module, measured, oracle

RUNS = 5
TARGETS = {"Whole process": 0.75, "In process": 1.0, "Memory": 0.6}


def best(*commands, runs=RUNS):
    """The least seconds and the least peak memory of each command. They take turns, so that noise hits all alike."""
    rounds = [[measured(*command) for command in commands] for _ in range(runs + 1)][1:]  # the first warms the caches
    assert all(status in (0, 1) for run in rounds for _, _, status in run)
    return [[min(run[number][figure] for run in rounds) for figure in (0, 1)] for number in range(len(commands))]


def ours_in_process(path):
    return float(subprocess.check_output([sys.executable, Path(__file__).with_name("in_process.py"), path]))


def xla_in_process(path):
    (times,) = oracle("time", path, "--repeat", 3)  # its first round would include its start-up
    return times["parse_seconds"] + times["verify_seconds"]


def compare(name, path):
    """Prints a row, and returns the targets that it misses."""
    (seconds, size), (xla_seconds, xla_size) = best([OURS, "verify", path], [ORACLE, "verify", path])
    inside, xla_inside = map(min, zip(*[(ours_in_process(path), xla_in_process(path)) for _ in range(RUNS)]))
    ratios = dict(zip(TARGETS, (seconds / xla_seconds, inside / xla_inside, size / xla_size)))
    figures = (
        f"{seconds:.2f} s / {xla_seconds:.2f} s",
        f"{inside:.2f} s / {xla_inside:.2f} s",
        f"{size >> 20} MiB / {xla_size >> 20} MiB",
    )
    cells = (f"{ratio:.2f} ({figure})" for ratio, figure in zip(ratios.values(), figures))
    print(f"| {name} | {' | '.join(cells)} |", flush=True)
    return [f"{title.lower()} on {name}" for title, ratio in ratios.items() if ratio > TARGETS[title]]


def main():
    compileall.compile_dir(ROOT / "inspector", quiet=1)  # as installing does
    with tempfile.TemporaryDirectory() as scratch:
        if not HAS_REFERENCE:
            path = generated_model(scratch)
            ((seconds, size),) = best([OURS, "verify", path])
            print(f"A generated model of {path.stat().st_size >> 20} MiB is verified in {seconds:.2f} s", end="")
            print(f" ({ours_in_process(path):.2f} s without start-up), in {size >> 20} MiB of memory.")
            print(f"The comparisons with XLA, on Llama and a TPU module, need the reference material in {SHARED}.")
            return
        print(f"| Ours against XLA | {' | '.join(TARGETS)} |\n|---|--:|--:|--:|")
        missed = compare("Llama, 3 MB", LLAMA) + compare("TPU, 29 MB", large_module(scratch))
    raise SystemExit(f"missed: {'; '.join(missed)}" if missed else 0)


if __name__ == "__main__":
    main()
