"""Compares the least time of each instruction with the time that real accelerators took."""

import json
from statistics import median

from reference import CORPUS

import inspector

MIN_SECONDS = 20e-6  # below it, launching a kernel takes most of the time
TOLERANCE = 0.1
# The chip, and the least, median and greatest ratio as they were worked out by hand.
PROFILES = {
    "mi300x-gemm": ("mi300x", (1.42, 1.78, 2.23)),
    "mi300x-elementwise": ("mi300x", (1.25, 1.50, 1.93)),
    "tpu-v6e-offload": ("tpu-v6e", (1.21, 1.23, 1.36)),
    "mi300x-conv-2025": ("mi300x", None),
}


def mean_seconds(measured):
    """Of one execution. A transfer lasts from its start to its done, and a GPU may run several kernels for one."""
    if "async_ps" in measured:
        return measured["async_ps"] / measured["async_spans"] / 1e12
    executions = min(measured["kernels"].values()) if "kernels" in measured else measured["occurrences"]
    return measured["self_ps"] / executions / 1e12


def ratios(folder, chip):
    """Measured time over the bound, for long instructions other than transfers. Stops if any beats its bound."""
    for module in json.loads((folder / "measured.json").read_text())["modules"]:
        if "hlo" not in module:  # the profile holds no text for it
            continue
        for cost in inspector.cost(inspector.load(folder / module["hlo"]), chip=chip).instructions:
            measured = module["instructions"].get(cost.instruction)
            if measured is None or not cost.bound_seconds:
                continue
            seconds = mean_seconds(measured)
            if seconds < cost.bound_seconds:
                raise SystemExit(f"{module['hlo']}: {cost.instruction} took {seconds} s, under {cost.bound_seconds} s")
            if seconds > MIN_SECONDS and cost.kind != "collective" and "async_ps" not in measured:
                yield seconds / cost.bound_seconds


def main():
    print("| Profile | Instructions | Least | Median | Greatest |\n|---|--:|--:|--:|--:|")
    for name, (chip, expected) in PROFILES.items():
        found = list(ratios(CORPUS / "profiles" / name, chip))
        figures = min(found), median(found), max(found)
        print(f"| {name} | {len(found)} | {' | '.join(f'{figure:.2f}' for figure in figures)} |")
        if expected and any(abs(ours / theirs - 1) > TOLERANCE for ours, theirs in zip(figures, expected)):
            raise SystemExit(f"{name}: expected {expected}")


if __name__ == "__main__":
    main()
