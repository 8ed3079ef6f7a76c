"""Draws both default pictures of the samples and the corpus, and checks their size, time and labels."""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from itertools import combinations
from pathlib import Path

import pygraphviz
from reference import CORPUS, ROOT

MAX_WIDTH, MAX_HEIGHT = 2000, 3200  # points
MAX_SECONDS = 10
KINDS = {"graph": [], "devices": ["--device-graph"]}


def modules():
    """Each module's file, by a name for its pictures."""
    found = {path.stem: path for folder in (ROOT / "sample_modules", CORPUS / "xla") for path in folder.glob("*.hlo")}
    for stage in ("before", "after"):
        for pattern in (f"planted/*-clean/*{stage}_optimizations.txt", f"jax/cpu-*/{stage}.hlo"):
            found |= {f"{path.parent.name}-{stage}": path for path in CORPUS.glob(pattern)}
    return dict(sorted(found.items()))


def text_boxes(layout):
    """Each piece of text in Graphviz's JSON, with the left, right, bottom and top of its letters."""
    for owner in (layout, *layout.get("objects", ()), *layout.get("edges", ())):
        size = 0
        for step in (step for key in ("_ldraw_", "_hldraw_", "_tldraw_") for step in owner.get(key, ())):
            if step["op"] == "F":
                size = step["size"]
            elif step["op"] == "T" and step["text"].strip():
                x, y = step["pt"]
                left = x - step["width"] * {"l": 0, "c": 0.5, "r": 1}[step["align"]]
                yield step["text"], (left + 1, left + step["width"] - 1, y, y + 0.7 * size)


def overprinted(layout):
    for (first, a), (second, b) in combinations(text_boxes(layout), 2):
        if a[0] < b[1] and b[0] < a[1] and a[2] < b[3] and b[2] < a[3]:
            yield f"'{first}' is over '{second}'"


def checked(path, flags, output):
    """The picture's figures, and what is wrong with it."""
    command = [sys.executable, "-m", "inspector", "graph", path, *flags, "-o"]
    started = time.perf_counter()
    done = subprocess.run([*command, output], capture_output=True, text=True)
    seconds = time.perf_counter() - started
    if done.returncode:
        return "", [done.stderr.strip()]
    subprocess.run([*command, output.with_suffix(".dot")], capture_output=True, check=True)
    layout = json.loads(pygraphviz.AGraph(str(output.with_suffix(".dot"))).draw(format="json", prog="dot"))
    left, bottom, right, top = map(float, layout["bb"].split(","))
    problems = list(overprinted(layout))[:3]
    if right - left > MAX_WIDTH or top - bottom > MAX_HEIGHT:
        problems.append("too large")
    if seconds > MAX_SECONDS:
        problems.append("too slow")
    return f"{right - left:5.0f} by {top - bottom:5.0f} {seconds:5.1f} s", problems


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*", help="draw only the modules that have one of these in their name")
    parser.add_argument("--kind", choices=KINDS, help="default: both")
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="write the pictures here, to look at")
    arguments = parser.parse_args()
    failures = 0
    with tempfile.TemporaryDirectory() as scratch:
        folder = arguments.keep or Path(scratch)
        folder.mkdir(exist_ok=True)
        for name, path in modules().items():
            if arguments.words and not any(word in name for word in arguments.words):
                continue
            for kind in [arguments.kind] if arguments.kind else KINDS:
                figures, problems = checked(path, KINDS[kind], folder / f"{name}.{kind}.png")
                print(f"{name[:44]:45}{kind:8}{figures}  {'; '.join(problems)}", flush=True)
                failures += bool(problems)
    raise SystemExit(f"{failures} pictures miss a target" if failures else 0)


if __name__ == "__main__":
    main()
