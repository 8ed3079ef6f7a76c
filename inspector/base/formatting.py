"""Small pieces of text that every layer's messages share."""

import shlex
from collections.abc import Iterable, Sequence

from inspector.base.lazy_pattern import lazy_pattern

# Terminals act on control characters, XML forbids most, and the rest reorder or break lines.
_UNPRINTABLE = lazy_pattern("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")
_UNITS = ("KiB", "MiB", "GiB", "TiB", "PiB")
_MAX_CANDIDATES = 20_000  # keeps a suggestion instant in the largest computations


def printable(text: str) -> str:
    """`text` on one line with nothing that a terminal would act on, and of the same length."""
    if text.isprintable():
        return text
    return _UNPRINTABLE.sub(lambda found: " " if found[0] in "\t\r\n" else "\ufffd", text)


def joined(values: Iterable[object]) -> str:
    return ",".join(map(str, values))


def dot_separated(*pieces: str | None) -> str:
    """Those that are not empty, as in `forward · model.py:41`."""
    return " · ".join(filter(None, pieces))


def braced(values: Iterable[object]) -> str:
    return "{" + joined(values) + "}"


def plural(count: int, noun: str, nouns: str = "") -> str:
    return f"{count:,} {noun if count == 1 else nouns or noun + 's'}"


def shortened(value: object, width: int = 120) -> str:
    text = str(value)
    return text if len(text) <= width else text[: width - 1] + "…"


def listed(values: Sequence[object], most: int = 8) -> str:
    """For example "0, 1, 2 and 5 more"."""
    shown = ", ".join(map(str, values[:most]))
    return shown if len(values) <= most else f"{shown} and {len(values) - most:,} more"


def id_ranges(ids: Iterable[int], most: int = 8) -> str:
    """For example "0-3, 7"."""
    runs: list[list[int]] = []
    for number in sorted(ids):
        if runs and number == runs[-1][1] + 1:
            runs[-1][1] = number
        else:
            runs.append([number, number])
    return listed([str(low) if low == high else f"{low}-{high}" for low, high in runs], most)


def format_bytes(count: int | None) -> str:
    if count is None:
        return "unknown"
    if count < 1024:
        return f"{count} B"
    power = min((count.bit_length() - 1) // 10, len(_UNITS))
    if count.bit_length() > 1000:  # past what a float holds
        return f"2^{count.bit_length() - 1} B"
    return f"{count / 1024**power:.2f}".rstrip("0").rstrip(".") + f" {_UNITS[power - 1]}"


def did_you_mean(word: str, candidates: Iterable[str]) -> str:
    """A question naming the nearest candidates, or nothing if none is near."""
    from difflib import get_close_matches
    from itertools import islice

    near = get_close_matches(word[:100], list(islice(candidates, _MAX_CANDIDATES)), cutoff=0.7)
    return f"did you mean {' or '.join(near)}?" if near else ""


def sentence(clause: str) -> str:
    return f"{clause[:1].upper()}{clause[1:]}."


def _three_digits(value: float) -> str:
    return f"{float(f'{value:.3g}'):g}"


def format_flops(count: float) -> str:
    """For example "17.5 TFLOP"."""
    for power, prefix in enumerate(("", "k", "M", "G", "T", "P", "E")):
        if count < 999.5 * 1000**power:
            return f"{_three_digits(count / 1000**power)} {prefix}FLOP"
    return f"10^{len(str(int(count))) - 1} FLOP"


def format_seconds(seconds: float) -> str:
    """For example "312 µs"."""
    for unit, scale in (("ns", 1e9), ("µs", 1e6), ("ms", 1e3)):
        if 0 < seconds * scale < 999.5:
            return f"{_three_digits(seconds * scale)} {unit}"
    return f"{_three_digits(seconds)} s" if seconds < 999.5 else f"{seconds:,.0f} s"


def format_measured(seconds: float, bound: float | None) -> str:
    """For example "312 µs, 56% of the roofline"."""
    took = format_seconds(seconds)
    return f"{took}, {format_share(bound / seconds)} of the roofline" if bound and seconds else took


def shell_word(word: str) -> str:
    """Returns the word for a shell, in double quotes if those are safe, since names and specs hold single ones."""
    return f'"{word}"' if "'" in word and set(word).isdisjoint('"$`\\!') else shlex.quote(word)


def format_share(share: float) -> str:
    """As a percentage that reads 0% and 100% only if it is exactly that."""
    if 0 < share < 0.005:
        return "<1%"
    return ">99%" if 0.995 <= share < 1 else f"{share:.0%}"
