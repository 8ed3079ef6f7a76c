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
from statistics import quantiles

from reference import LLAMA, OURS, ROOT, large_module

ESCAPES = re.compile(r"\x1b\[[0-9;?<>=$ ]*[A-Za-z]")
PANEL_WORDS = {
    "1": "No problems",
    "2": "the next free id",
    "3": "inputs aliased",
    "4": "shard",
    "5": "run this one program",
    "6": "operand",
    "7": "by kind",
    "8": "Estimated peak",
    "9": "would split",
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
            if not select.select([self.fd], [], [], 60)[0]:
                raise SystemExit(f"{pattern} was never drawn")
            self.seen += os.read(self.fd, 1 << 20).decode(errors="replace")
        return time.perf_counter() - self.started

    def press(self, keys, quiet=0.1):
        while select.select([self.fd], [], [], quiet)[0]:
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


def main():
    small = Terminal(ROOT / "sample_modules/train_step.hlo")
    usable = small.until("instructions")
    small.close()
    llama = Terminal(LLAMA)
    first = llama.until("reading|verifying")
    ready = llama.until("parameter")
    print(
        f"Llama: first frame {first:.2f} s, usable {ready:.2f} s ({ready / usable:.1f} times a sample's {usable:.2f} s)"
    )
    llama.close()
    with tempfile.TemporaryDirectory() as scratch:
        large = Terminal(large_module(scratch))
        print(f"29 MB: first frame {large.until('reading'):.2f} s, usable {large.until('parameter'):.2f} s")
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
        print(
            f"an edit is checked in at most {1000 * max(checked):.0f} ms, and with the"
            f" whole module in {large.until('no problem is new'):.2f} s"
        )
        large.close()


if __name__ == "__main__":
    main()
