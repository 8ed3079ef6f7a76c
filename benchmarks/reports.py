"""Runs the reports and `verify` in turn on the largest module, and prints how many times as long each report takes."""

import tempfile

from reference import OURS, large_module
from speed import medians

REPORTS = ("summary", "outline", "cost", "collectives", "memory")
TARGETS = {"outline": 3, "cost": 3}


def main():
    with tempfile.TemporaryDirectory() as scratch:
        path = large_module(scratch)
        (verify, _), *reports = medians(*([OURS, name, path] for name in ("verify", *REPORTS)), runs=3)
    ratios = {name: seconds / verify for name, (seconds, _) in zip(REPORTS, reports)}
    print(f"verify takes {verify:.2f} s; " + ", ".join(f"{name} {ratio:.1f}" for name, ratio in ratios.items()))
    raise SystemExit(any(ratios[name] > target for name, target in TARGETS.items()))


if __name__ == "__main__":
    main()
