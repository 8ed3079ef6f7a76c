"""Saves every command's JSON over the reference modules, or compares two such folders.

To show that a change alters no answer, save once with PYTHONPATH at a checkout of the old commit and once without.
"""

import argparse
import contextlib
import io
import json
import tempfile
from collections import Counter
from hashlib import sha256
from pathlib import Path

from reference import CORPUS, ROOT, SHARED

import inspector
from inspector.cli.main import run

REPORTS = "verify summary channels aliases shardings collectives memory tasks".split()
WORDING_KEYS = {"message", "help", "summary", "explanation"}
MAX_BYTES_PARTITIONED = 300_000
MAX_BYTES_QUICK = 400_000


def answer(*arguments):
    out = io.StringIO()
    with contextlib.redirect_stdout(out), contextlib.redirect_stderr(io.StringIO()):
        status = run([*map(str, arguments), "--format", "json"])
    data = json.loads(out.getvalue() or "{}")
    if len(data.get("text", "")) > 10_000:
        data["text"] = sha256(data["text"].encode()).hexdigest()
    return {"status": status, "data": data}


def answers_for_module(path, previous):
    answers = {command: answer(command, path) for command in REPORTS}
    answers["verify strict"] = answer("verify", path, "--profile", "strict", "--layout-sensitive")
    answers["diff"] = answer("diff", previous, path)
    if path.suffix != ".gz" and path.stat().st_size < MAX_BYTES_PARTITIONED:
        answers["partition"] = answer("partition", path)
    try:
        entry = inspector.load(path).entry
    except inspector.HloError:
        return answers
    first, middle, last = (
        f"{entry.name}/{inst.name}"
        for inst in (entry.instructions[0], entry.instructions[len(entry.instructions) // 2], entry.root)
    )
    answers["show"] = answer("show", path, middle)
    answers["reach"] = answer("reach", path, first, last)
    answers["extract"] = answer("extract", path, middle)
    answers["tiles"] = answer("shardings", path, "--instruction", first)
    return answers


def module_files():
    for folder in (ROOT / "sample_modules", SHARED / "cases", CORPUS):
        for path in sorted(folder.rglob("*")):
            if (
                path.name.endswith((".hlo", ".hlo.gz"))
                or path.suffix == ".txt"
                and path.read_bytes().startswith(b"HloModule")
            ):
                yield path


def save(folder, quick):
    folder.mkdir(parents=True, exist_ok=True)

    def write(path, answers):
        name = "--".join(path.parts[-3:] if path.is_relative_to(SHARED) else path.parts[-2:])
        (folder / f"{name}.json").write_text(json.dumps(answers).replace(str(ROOT), ""))

    previous = None
    for path in module_files():
        if not quick or path.stat().st_size < MAX_BYTES_QUICK:
            write(path, answers_for_module(path, previous or path))
        previous = path
    for path in sorted(CORPUS.glob("dump-folders/*/")):
        write(path, {command: answer(command, path) for command in (*REPORTS, "passes")})
    write(Path("all/rules"), {"rules": answer("rules")})


def differences(old, new, place=()):
    """Yields (place, old value, new value). A key that only `new` has is no difference."""
    if isinstance(old, dict) and isinstance(new, dict):
        for key in old:
            yield from differences(old[key], new.get(key, "<missing>"), (*place, key))
    elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        for old_item, new_item in zip(old, new):
            yield from differences(old_item, new_item, place)
    elif old != new:
        yield place, old, new


def compare(old_folder, new_folder):
    counts, reworded, paths = Counter(), 0, sorted(new_folder.iterdir())
    for path in paths:
        old, new = (json.loads((folder / path.name).read_text()) for folder in (old_folder, new_folder))
        for place, before, after in differences(old, new):
            if place[-1] in WORDING_KEYS:
                reworded += 1
                continue
            counts[place] += 1
            if counts[place] <= 3:
                print(f"{path.stem}: {'.'.join(place)}: {str(before)[:150]} -> {str(after)[:150]}")
    print(f"{len(paths)} inputs: {counts.total()} values differ, and {reworded} messages are reworded")
    return bool(counts)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--save", type=Path, metavar="FOLDER")
    parser.add_argument("--against", type=Path, metavar="FOLDER", help="compare with answers saved before")
    parser.add_argument("--quick", action="store_true", help="leave out the large modules")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = arguments.save or Path(scratch)
        save(folder, arguments.quick)
        raise SystemExit(bool(arguments.against) and compare(arguments.against, folder))


if __name__ == "__main__":
    main()
