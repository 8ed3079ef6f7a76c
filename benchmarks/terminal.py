"""Drives the UI in a real pseudo-terminal, and times each key until its answer has been drawn.

Each target is a ratio to a time that is measured in the same run. It exits with an error if one is missed.
"""

import fcntl
import os
import pty
import re
import select
import struct
import subprocess
import sys
import tempfile
import termios
import time
from statistics import median

from reference import LLAMA, ORACLE, OURS, ROOT, large_module, measured

import inspector
from inspector.ir.module import Site

ESCAPES = re.compile(r"\x1b\[[0-9;?<>=$ ]*[A-Za-z]")
LEFT = "\x1b[D"
ESCAPE = "\x1b"
END = "\x1b[F"
NOTHING_NEW = "no problem is new"
ONE_NEW = "1 new"
PATIENCE_SECONDS = 30
VIEWS = ("Overview", "Graph", "Time", "Memory", "Devices", "Text")
OPENED = "verifies"
DRAWN = r"\S"
SAMPLE = ROOT / "sample_modules/train_step.hlo"
RELEASE_1_0 = "25b7b8e"

FIRST_FRAME = 1
USABLE = 1.2  # release 1.0 had none of the views to import
# Where XLA takes 2.5 s to verify the 29 MB module, these are 17 ms and 200 ms.
KEY = 0.0068
FINDINGS = 0.08


class Terminal:
    def __init__(self, path, code=ROOT):
        self.started = time.perf_counter()
        self.pid, self.fd = pty.fork()
        if not self.pid:
            fcntl.ioctl(0, termios.TIOCSWINSZ, struct.pack("4H", 50, 160, 0, 0))
            settings = {"TERM": "xterm-256color", "LANG": "C.UTF-8", "COLUMNS": "160", "LINES": "50"}
            os.execve(OURS, [OURS, path], os.environ | settings | {"PYTHONPATH": str(code)})
        self.seen = ""

    def until(self, pattern):
        """Returns the seconds from the last key, or from the start, until `pattern` is drawn."""
        while not re.search(pattern, ESCAPES.sub("", self.seen)):
            left = self.started + PATIENCE_SECONDS - time.perf_counter()
            if left < 0 or not select.select([self.fd], [], [], left)[0]:
                self.close()
                raise SystemExit(f"{pattern} was never drawn")
            self.seen += os.read(self.fd, 1 << 20).decode(errors="replace")
        return time.perf_counter() - self.started

    def press(self, keys, quiet=0.1):
        deadline = time.perf_counter() + 3 * quiet  # a blinking cursor is never quiet for long
        while time.perf_counter() < deadline and select.select([self.fd], [], [], quiet)[0]:
            os.read(self.fd, 1 << 20)
        self.seen = ""
        self.started = time.perf_counter()
        os.write(self.fd, keys.encode())
        return self

    def wait_for_rest(self):
        """Returns once the app has used no processor time for half a second, with the seconds since the last key."""
        used = None
        while used != (used := self._cpu_ticks() // 5):
            deadline = time.perf_counter() + 0.5
            while (left := deadline - time.perf_counter()) > 0 and select.select([self.fd], [], [], left)[0]:
                os.read(self.fd, 1 << 20)
        return time.perf_counter() - self.started - 0.5

    def _cpu_ticks(self):
        with open(f"/proc/{self.pid}/stat") as stat:
            return sum(map(int, stat.read().rpartition(")")[2].split()[11:13]))

    def close(self):
        os.kill(self.pid, 9)
        os.waitpid(self.pid, 0)
        os.close(self.fd)


class Targets:
    def __init__(self):
        self.missed = []

    def judge(self, what, seconds, unit, unit_name, target):
        ratio = seconds / unit
        verdict = "" if ratio <= target else "  MISSED"
        print(f"  {what}: {1000 * seconds:.0f} ms, {ratio:.2g} of {unit_name} (target {target}){verdict}", flush=True)
        if verdict:
            self.missed.append(what)


def release_1_0(folder):
    """Returns the folder that its code has been written to."""
    archive = subprocess.run(["git", "archive", RELEASE_1_0, "inspector", "widgets"], cwd=ROOT, capture_output=True)
    if archive.returncode:
        raise SystemExit(f"release 1.0 is not in this clone: {archive.stderr.decode()}")
    subprocess.run(["tar", "-x", "-C", folder], input=archive.stdout, check=True)
    subprocess.run([sys.executable, "-m", "compileall", "-q", folder], check=True)
    return folder


def start_times(code, opened):
    """Returns the seconds until the first frame, and until Llama is shown."""
    terminal = Terminal(LLAMA, code)
    times = terminal.until("reading|verifying"), terminal.until(opened)
    terminal.close()
    return times


def judge_start(targets, old_code):
    runs = [(*start_times(ROOT, OPENED), *start_times(old_code, "parameter")) for _ in range(5)]
    first, usable, old_first, old_usable = map(median, zip(*runs))
    print("Starting on Llama")
    targets.judge("first frame", first, old_first, "release 1.0's", FIRST_FRAME)
    targets.judge("usable", usable, old_usable, "release 1.0's", USABLE)


def answer_time(terminal, key):
    """Returns the seconds until anything is drawn, or None for a key that has nowhere to move."""
    terminal.press(key, quiet=0.05)
    return terminal.until(DRAWN) if select.select([terminal.fd], [], [], 0.2)[0] else None


def judge_views(targets, terminal, xla):
    terminal.wait_for_rest()
    for key, view in enumerate(VIEWS, 1):
        terminal.press(str(key))
        filled = terminal.wait_for_rest()
        keys = "j" * 40 + "\x04" * 5 + "k" * 5 if view == "Text" else "jlljjlkhhk" * 3
        if times := [seconds for key in keys if (seconds := answer_time(terminal, key))]:
            targets.judge(f"a key in {view} (at rest after {filled:.1f} s)", median(times), xla, "XLA's time", KEY)


def lines_to_edit(path):
    """A line of arithmetic from the middle of each of three computations, by a description of the computation."""
    module = inspector.load(path)
    by_size = sorted(module.computations, key=lambda computation: len(computation.instructions))
    chosen = {"a fusion": by_size[len(by_size) // 2], "the second largest": by_size[-2], "the largest": by_size[-1]}
    lines = {}
    for words, computation in chosen.items():
        plain = [inst for inst in computation.instructions if inst.operands and inst.channel_id is None]
        line = module.line_of(Site(computation, plain[len(plain) // 2]))
        lines[f"{words} ({len(computation.instructions):,} instructions)"] = line
    return lines


def edit_times(terminal, line):
    """Returns the median seconds from a key until the module's findings are drawn: if none is new, and if one is."""
    terminal.press(" ", quiet=1).until("Actions on")
    terminal.press("Find an\r").until("line number")
    terminal.press(str(line)).until(f"go to line {line}")
    terminal.press("\r").wait_for_rest()
    terminal.press("i").press(', frontend_attributes={edit=""}' + LEFT * 2, quiet=1).until(NOTHING_NEW)
    valid = [terminal.press(digit, quiet=0.5).until(NOTHING_NEW) for digit in "1234567"]
    terminal.press(END + ",", quiet=0.5).until(ONE_NEW)
    broken = [terminal.press(" ", quiet=0.5).until(ONE_NEW) for _ in range(7)]
    terminal.press(ESCAPE)
    return median(valid), median(broken)


def main():
    targets = Targets()
    with tempfile.TemporaryDirectory() as scratch:
        judge_start(targets, release_1_0(scratch))
        path = large_module(scratch)
        xla = median(measured(ORACLE, "verify", path)[0] for _ in range(3))
        print(f"XLA's time is {xla:.2f} s, for the 29 MB module")
        for name, file in {"The sample": SAMPLE, "Llama": LLAMA, "The 29 MB module": path}.items():
            terminal = Terminal(file)
            print(f"{name}, usable after {terminal.until(OPENED):.2f} s")
            judge_views(targets, terminal, xla)
            if file == path:
                for computation, line in lines_to_edit(path).items():
                    for edit, seconds in zip(("a valid edit", "a mistake"), edit_times(terminal, line)):
                        targets.judge(f"findings after {edit} in {computation}", seconds, xla, "XLA's time", FINDINGS)
            terminal.close()
    if targets.missed:
        raise SystemExit(f"missed: {'; '.join(targets.missed)}")


if __name__ == "__main__":
    main()
