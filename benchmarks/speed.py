"""Runs `hlo-inspect verify` and XLA's verifier in turn, as whole processes, and prints the ratios."""

import compileall
import tempfile
from statistics import median

from reference import LLAMA, ORACLE, OURS, ROOT, large_module, measured, oracle

RUNS = 9


def medians(*commands, runs=RUNS):
    rounds = [[measured(*command) for command in commands] for _ in range(runs + 1)][1:]  # the first warms the caches
    assert all(status in (0, 1) for run in rounds for _, _, status in run)
    return [[median(run[number][figure] for run in rounds) for figure in (0, 1)] for number in range(len(commands))]


def main():
    compileall.compile_dir(ROOT / "inspector", quiet=1)  # as installing does
    print("| Module | Ours | XLA | Time | Memory | Time against XLA without its start-up |\n|---|--:|--:|--:|--:|--:|")
    ratios = []
    with tempfile.TemporaryDirectory() as scratch:
        for name, path in (
            ("A sample", ROOT / "sample_modules/train_step.hlo"),
            ("Llama, 3 MB", LLAMA),
            ("TPU, 29 MB", large_module(scratch)),
        ):
            ours, theirs = medians([OURS, "verify", path], [ORACLE, "verify", path])
            (inside,) = oracle("time", path, "--repeat", 3)
            figures = " | ".join(f"{seconds:.2f} s, {size >> 20} MiB" for seconds, size in (ours, theirs))
            ratios += [ours[0] / theirs[0], ours[1] / theirs[1]]
            bare = ours[0] / (inside["parse_seconds"] + inside["verify_seconds"])
            print(
                f"| {name} | {figures} | {ratios[-2]:.2f} | {ratios[-1]:.2f}"
                f" | {f'{bare:.2f}' if len(ratios) > 2 else ''} |"
            )
        edited = large_module(scratch).with_name("edited.hlo")
        edited.write_text(LLAMA.read_text().replace(" multiply(", " add(", 1))
        (diff, _), (verify, _) = medians([OURS, "diff", LLAMA, edited], [OURS, "verify", LLAMA])
    print(f"\n`diff` of two Llama modules takes {diff:.2f} s, {diff / verify:.1f} times as long as verifying one.")
    raise SystemExit(max(ratios) > 1)


if __name__ == "__main__":
    main()
