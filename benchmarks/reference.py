"""The reference material that the benchmarks compare with: a corpus of dumps, and a driver of the real XLA."""

import gzip
import json
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

SHARED = Path(os.environ.get("HLO_INSPECT_SHARED", Path(__file__).resolve().parents[2] / "shared"))
ROOT = Path(__file__).resolve().parents[1]
TESTS = ROOT / "tests"
OURS = Path(sys.executable).with_name("hlo-inspect")
ORACLE = SHARED / "tools" / "xla-oracle"
CORPUS = SHARED / "corpus"
HAS_REFERENCE = ORACLE.exists()
LLAMA = CORPUS / "xla" / "hlo_llama31_8b_bf16_2x8.hlo"


def oracle(*arguments):
    """XLA's answers, one for each line that it prints."""
    done = subprocess.run([ORACLE, *map(str, arguments)], capture_output=True, text=True, errors="replace")
    if done.returncode > 1:
        raise SystemExit(f"xla-oracle failed: {done.stderr}")
    return [json.loads(line) for line in done.stdout.split("\n") if line]


def verdicts(texts, folder, *flags):
    """XLA's verdict on each text, which is kept as a numbered file in `folder`."""
    paths = [Path(folder, f"{number}.hlo") for number in range(len(texts))]
    for path, text in zip(paths, texts):
        path.write_text(text)
    return [answer for at in range(0, len(paths), 500) for answer in oracle("verify", *flags, *paths[at : at + 500])]


def large_module(folder):
    """The 29 MB module, unpacked into `folder`."""
    path = Path(folder, "large.hlo")
    with gzip.open(next((CORPUS / "large").glob("*.gz"))) as packed, path.open("wb") as unpacked:
        shutil.copyfileobj(packed, unpacked)  # in pieces: a child's peak memory starts from its parent's
    return path


def measured(*command):
    """The seconds, the peak of resident bytes and the exit status of one whole process."""
    started = time.perf_counter()
    process = subprocess.Popen(list(map(str, command)), stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    return time.perf_counter() - started, usage.ru_maxrss << 10, os.waitstatus_to_exitcode(status)
