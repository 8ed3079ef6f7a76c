"""Repeats an unclosed bracket, string or comment in every kind of place.

Eight times the text may take some eight times as long.
"""

import signal
import time
from contextlib import suppress
from itertools import product

import inspector

FRAGMENTS = [
    *"({[\"' \n,=#%`",
    "/*",
    "//",
    '\\"',
    "\\'",
    "{{",
    "((",
    "f32[",
    "f32[1]{",
    "a=",
    ", a=",
    "x, ",
    "1,",
    "(f32[], ",
    '"""',
    "HloModule ",
    "ENTRY ",
    "x = ",
    "}\n",
    "a {\n",
    "mesh[",
    "{0}: (",
    "T(",
    "a.",
    " ) ",
    "] ",
    "```\n",
    "I0101 1:1 a] ",
]
PLACES = [
    "@",
    "text @\nHloModule m\nENTRY e { x = f32[] parameter(0) }",
    *(
        f"HloModule m{header}\n\nENTRY e {{\n  x = f32[] parameter(0)\n}}"
        for header in ("@", ", input_output_alias={@}", ", entry_computation_layout={@}", "\nFileNames\n1 @")
    ),
    "HloModule m\n\n%e (@) -> f32[] {\n  x = f32[] parameter(0)\n}",
    *(
        f"HloModule m\n\nENTRY e {{\n  %x = f32[] parameter(0)\n  {line}\n  %z = f32[] negate(%x)\n}}"
        for line in (
            "@",
            "%y = @ negate(%x)",
            "%y = (@) negate(%x)",
            "%y = f32[] negate(@)",
            "%y = f32[2] constant({@})",
            *(
                f"%y = f32[] negate(%x), {key}={{@}}"
                for key in ("sharding", "metadata", "backend_config", "frontend_attributes", "to_apply")
            ),
            "%y = f32[] negate(%x), @",
        )
    ),
]
COUNT, WORST_GROWTH, NOISE_SECONDS, PATIENCE_SECONDS = 4000, 20, 0.15, 5


def seconds(text):
    started = time.process_time()
    signal.alarm(PATIENCE_SECONDS)
    with suppress(inspector.HloError, KeyboardInterrupt):
        inspector.verify_module(inspector.parse(text))
    signal.alarm(0)
    return time.process_time() - started


def main():
    signal.signal(signal.SIGALRM, signal.default_int_handler)
    seconds("")  # the first call imports everything
    slow = 0
    for place, fragment in product(PLACES, FRAGMENTS):
        large = seconds(place.replace("@", fragment * 8 * COUNT))
        if large > NOISE_SECONDS and (
            large > PATIENCE_SECONDS - 1 or large > WORST_GROWTH * seconds(place.replace("@", fragment * COUNT))
        ):
            slow += 1
            print(f"{large:.1f} s: {fragment!r} in {place[max(0, place.index('@') - 25) :][:32]!r}", flush=True)
    print(f"{slow} of {len(PLACES) * len(FRAGMENTS)} texts grow faster than linearly")
    raise SystemExit(bool(slow))


if __name__ == "__main__":
    main()
