"""Runs the reports and `verify` in turn on the largest module, and prints how many times as long each report takes."""

import tempfile

from generated_model import generated_model
from reference import HAS_REFERENCE, OURS, large_module
from speed import best

REPORTS = ("summary", "collectives", "memory", "outline", "cost", "advise")
TARGET = 3


def main():
    with tempfile.TemporaryDirectory() as scratch:
        path = large_module(scratch) if HAS_REFERENCE else generated_model(scratch)
        (verify, _), *reports = best(*([OURS, name, path] for name in ("verify", *REPORTS)))
    ratios = {name: seconds / verify for name, (seconds, _) in zip(REPORTS, reports)}
    print(f"verify takes {verify:.2f} s; times that: " + ", ".join(f"{name} {x:.1f}" for name, x in ratios.items()))
    if not HAS_REFERENCE:
        print(f"That is on a generated model. The target of {TARGET} is for the TPU module of the reference material.")
    raise SystemExit(HAS_REFERENCE and max(ratios.values()) > TARGET)


if __name__ == "__main__":
    main()
