"""Drives the UI in a real pseudo-terminal, and times each key until its answer has been drawn."""

import fcntl
import os
import pty
import re
import select
import struct
import tempfile
import termios
import time
from statistics import median, quantiles

from reference import LLAMA, OURS, ROOT, large_module

import inspector
from inspector.ir.module import Site

ESCAPES = re.compile(r"\x1b\[[0-9;?<>=$ ]*[A-Za-z]")
SOURCE_LINE = r"%\S+ = "
LEFT = "\x1b[D"
ESCAPE = "\x1b"
MODULE_CHECKED = "no problem is new"
PATIENCE_SECONDS = 30
PANEL_WORDS = {
    "1": "No problems",
    "2": "the next free id",
    "3": "inputs aliased",
    "4": "shard",
    "5": "run this one program",
    "6": "operand",
    "7": "by cause",
    "8": "Estimated peak",
    "9": "A step does",
}


class Terminal:
    def __init__(self, path):
        self.started = time.perf_counter()
        self.pid, self.fd = pty.fork()
        if not self.pid:
            fcntl.ioctl(0, termios.TIOCSWINSZ, struct.pack("4H", 50, 160, 0, 0))
            os.execve(
                OURS,
                [OURS, path],
                os.environ | {"TERM": "xterm-256color", "LANG": "C.UTF-8", "COLUMNS": "160", "LINES": "50"},
            )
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

    def close(self):
        os.kill(self.pid, 9)
        os.waitpid(self.pid, 0)
        os.close(self.fd)


def key_times(terminal):
    times = [terminal.press(key).until(r"= \S") for key in ("j" * 70 + "\x04" * 15 + "k" * 10 + "\x15" * 5)]
    return quantiles(times, n=100)[49], quantiles(times, n=100)[94]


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
    """The median seconds from a key that changes an attribute until the whole module's findings are drawn."""
    terminal.press(":", quiet=1).until("line number")
    terminal.press(str(line)).until(f"go to line {line}")
    terminal.press("\r").press("i", quiet=1)
    terminal.press(', frontend_attributes={edit=""}' + LEFT * 2, quiet=1).until(MODULE_CHECKED)
    times = [terminal.press(digit, quiet=1).until(MODULE_CHECKED) for digit in "12345"]
    terminal.press(ESCAPE)
    return median(times)


def main():
    small = Terminal(ROOT / "sample_modules/train_step.hlo")
    usable = small.until("instructions")
    small.close()
    llama = Terminal(LLAMA)
    first = llama.until("reading|verifying")
    ready = llama.until(SOURCE_LINE)
    print(
        f"Llama: first frame {first:.2f} s, usable {ready:.2f} s ({ready / usable:.1f} times a sample's {usable:.2f} s)"
    )
    llama.close()
    with tempfile.TemporaryDirectory() as scratch:
        path = large_module(scratch)
        lines = lines_to_edit(path)
        large = Terminal(path)
        print(f"29 MB: first frame {large.until('reading'):.2f} s, usable {large.until(SOURCE_LINE):.2f} s")
        large.press("", quiet=2)
        print("keys: median {:.0f} ms, 95th percentile {:.0f} ms".format(*(1000 * t for t in key_times(large))))
        for key, words in PANEL_WORDS.items():
            answered = large.press(key, quiet=0.3).until(f"{words}|Working out")
            print(f"panel {key}: open or showing progress in {answered:.2f} s, filled in {large.until(words):.2f} s")
        large.press("1").press("1").press("i")
        checked = [
            large.press(keys, quiet=0.2).until(words)
            for keys, words in [(",", "expected an attribute"), ("\x7f", "is valid")] * 5
        ]
        print(f"an edited instruction is checked in at most {1000 * max(checked):.0f} ms")
        large.press(ESCAPE)
        for computation, line in lines.items():
            print(f"module-wide findings after an edit in {computation}: {1000 * edit_times(large, line):.0f} ms")
        large.close()


if __name__ == "__main__":
    main()
