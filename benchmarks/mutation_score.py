"""Flips one comparison or `and`/`or` at a time, in a copy of the tree, and reports the flips that no test catches."""

import argparse
import ast
import contextlib
import itertools
import os
import random
import re
import resource
import shutil
import signal
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parents[1]
DEFAULT_SOURCES = [ROOT / "inspector" / "analysis", ROOT / "inspector" / "verify"]
PAIRS = [("<", "<="), (">", ">="), ("==", "!="), ("in", "not in"), ("is", "is not"), ("and", "or")]
OPPOSITE = dict(PAIRS) | {second: first for first, second in PAIRS}
# Between two operands stand only brackets, comments and the operator.
COMMENT_OR_OPERATOR = re.compile(rb"#.*|(?P<operator>not\s+in|is\s+not|[<>=!]=|[<>]|in|is|and|or)")
PASS_MARK = 0.85
LIKELY_FILES = 4
SECONDS_PER_RUN = 900
MEMORY_CAP = 6 << 30  # a flipped loop condition may allocate forever


class Flip(NamedTuple):
    path: Path  # relative to the root
    line: int
    start: int  # byte offsets of the operator
    end: int
    operator: str

    def applied_to(self, source):
        return source[: self.start] + OPPOSITE[self.operator].encode() + source[self.end :]


def flips_in(path, source):
    """Every possible flip of one file, in the order of its text."""
    line_starts = [0, *itertools.accumulate(map(len, source.splitlines(keepends=True)))]
    flips = []
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Compare):
            operands = [node.left, *node.comparators]
        elif isinstance(node, ast.BoolOp):
            operands = node.values
        else:
            continue
        for left, right in itertools.pairwise(operands):
            gap_start = line_starts[left.end_lineno - 1] + left.end_col_offset
            gap_end = line_starts[right.lineno - 1] + right.col_offset
            for match in COMMENT_OR_OPERATOR.finditer(source, gap_start, gap_end):
                if match["operator"]:
                    line = source.count(b"\n", 0, match.start()) + 1
                    operator = " ".join(match["operator"].decode().split())
                    flips.append(Flip(path=path, line=line, start=match.start(), end=match.end(), operator=operator))
    return sorted(flips)


def python_files(tree, sources):
    """The files that `sources` name, relative to the root."""
    for source in sources:
        if (tree / source).is_dir():
            yield from sorted(path.relative_to(tree) for path in (tree / source).rglob("*.py"))
        else:
            yield source


def likeliest_first(tree, tests, source):
    """`tests`, ordered by how much their names, and then their text, have in common with the path of `source`."""
    words = {word.removesuffix("s") for word in re.split(r"[/_]", source.with_suffix("").as_posix())} - {"inspector"}

    def affinity(test):
        text = (tree / test).read_text()
        return sum(word in test.as_posix() for word in words), sum(text.count(word) for word in words)

    return sorted(tests, key=affinity, reverse=True)


def limit_memory():
    resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_CAP, MEMORY_CAP))


def run_python(tree, *arguments):
    """Whether Python succeeded in the copy, and what it printed. A hang is a failure."""
    with tempfile.TemporaryFile("w+") as output:
        process = subprocess.Popen(
            [sys.executable, *map(str, arguments)],
            cwd=tree,
            env=os.environ | {"PYTHONPATH": str(tree)},
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,
            preexec_fn=limit_memory,
        )
        try:
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(SECONDS_PER_RUN)
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)  # with any workers that a broken test left
        succeeded = process.wait() == 0
        output.seek(0)
        return succeeded, output.read()


def run_tests(tree, tests, timeout):
    return run_python(tree, "-m", "pytest", "-xq", "--tb=line", f"--timeout={timeout}", *tests)


def check_unflipped(tree, tests, timeout):
    """Exits unless the tests import the copy and pass on it: otherwise every flip, or none, would seem caught."""
    _, imported = run_python(tree, "-c", "import inspector; print(inspector.__file__)")
    if not Path(imported.strip()).is_relative_to(tree):
        sys.exit(f"the copy in {tree} is not what gets imported: {imported}")
    passed, output = run_tests(tree, tests, timeout)
    if not passed:
        sys.exit(f"{output}\nthe tests fail before anything is flipped")


def write_source(path, source):
    path.write_bytes(source)
    # Bytecode is keyed by size and whole seconds, which a flip may leave as they were.
    for bytecode in path.parent.glob(f"__pycache__/{path.stem}.*.pyc"):
        bytecode.unlink()


def is_caught(tree, flip, tests, timeout):
    path = tree / flip.path
    original = path.read_bytes()
    ordered = likeliest_first(tree, tests, flip.path)
    batches = [ordered[:1], ordered[1:LIKELY_FILES], ordered[LIKELY_FILES:]]
    write_source(path, flip.applied_to(original))
    try:
        return any(not run_tests(tree, batch, timeout)[0] for batch in batches if batch)
    finally:
        write_source(path, original)


def relative_to_root(text):
    path = Path(text).resolve()
    if not path.exists() or not path.is_relative_to(ROOT):
        raise argparse.ArgumentTypeError(f"{text} is not in {ROOT}")
    return path.relative_to(ROOT)


def parse_arguments():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sources", nargs="*", type=relative_to_root, help="default: analysis/ and verify/")
    parser.add_argument("--count", type=int, default=40, help="how many flips to try (default: %(default)s)")
    parser.add_argument("--seed", type=int, default=random.randrange(10**6), help="default: a fresh one")
    parser.add_argument("--tests", nargs="+", type=relative_to_root, metavar="FILE", help="default: all")
    parser.add_argument("--timeout", type=int, default=60, help="seconds before a test counts as hanging")
    return parser.parse_args()


def main():
    options = parse_arguments()
    sources = options.sources or [source.relative_to(ROOT) for source in DEFAULT_SOURCES]
    with tempfile.TemporaryDirectory() as scratch:
        tree = Path(scratch).resolve() / "tree"
        unneeded = shutil.ignore_patterns(".git", ".venv", ".*_cache", ".hypothesis", "__pycache__")
        shutil.copytree(ROOT, tree, ignore=unneeded)
        tests = options.tests or sorted(path.relative_to(tree) for path in (tree / "tests").rglob("test_*.py"))
        possible = [flip for path in python_files(tree, sources) for flip in flips_in(path, (tree / path).read_bytes())]
        if not possible or options.count < 1:
            sys.exit("there is nothing to flip")
        chosen = random.Random(options.seed).sample(possible, min(options.count, len(possible)))
        print(f"seed {options.seed}: {len(chosen)} of {len(possible)} possible flips", flush=True)
        check_unflipped(tree, tests, options.timeout)
        caught = 0
        for flip in sorted(chosen):
            if is_caught(tree, flip, tests, options.timeout):
                caught += 1
                continue
            code = (tree / flip.path).read_text().split("\n")[flip.line - 1].strip()
            print(
                f"{flip.path}:{flip.line}: `{flip.operator}` to `{OPPOSITE[flip.operator]}` survived: {code}",
                flush=True,
            )
    share = caught / len(chosen)
    print(f"caught {caught} of {len(chosen)} ({share:.0%}); the pass mark is {PASS_MARK:.0%}")
    if share < PASS_MARK:
        sys.exit(1)


if __name__ == "__main__":
    main()
