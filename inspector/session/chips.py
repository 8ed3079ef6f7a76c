"""Where a chip's figures come from: the shipped table, the user's file, or what a dump folder or a profile says."""

import math
import os
import re
import tomllib
from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import Any

from inspector.analysis.performance.chip import NUMBER_FORMATS, Chip, Interconnect
from inspector.ir.errors import HloError
from inspector.ir.formatting import did_you_mean, format_bytes, listed
from inspector.ir.frozen import FrozenDict
from inspector.ir.measured import Device
from inspector.loading.compile_target import compile_targets

FORMAT_VERSION = 1

_FIGURES = ("memory_gib", "memory_gb_per_second", "links_gb_per_second", "network_gb_per_second")
_COUNTS = ("devices_per_chip", "links", "chips_per_node")
_KEYS = ("version", "base", "name", "teraflops", "interconnect", *_FIGURES, *_COUNTS)
# Of several chips with the same peaks, the first has the most and the fastest memory, and so its bound holds for all.
_CHIPS_OF_TARGET = {
    "sm_8.0": ("a100",),
    "sm_9.0": ("h200", "h100"),
    "sm_10.0": ("b200",),
    "gfx942": ("mi300x",),
    "gfx950": ("mi355x",),
    "PUFFERFISH": ("tpu-v4",),
    "VIPERFISH lite": ("tpu-v5e",),
    "VIPERFISH": ("tpu-v5p",),
    "GHOSTLITE": ("tpu-v6e",),
}
# By a profile's kind of device, in lower case, and its cores. A GPU has no name there, so its memory has to agree too.
_CHIPS_OF_DEVICE = {
    ("tpu v4", 0): ("tpu-v4",),
    ("tpu v5 lite", 0): ("tpu-v5e",),
    ("tpu v5", 0): ("tpu-v5p",),
    ("tpu v5p", 0): ("tpu-v5p",),
    ("tpu v6 lite", 0): ("tpu-v6e",),
    ("tpu v7x", 0): ("tpu-v7",),
    ("nvidia 8.0", 108): ("a100",),
    ("nvidia 9.0", 132): ("h100", "h200"),
    ("nvidia 10.0", 148): ("b200",),
    ("amd 9.4", 304): ("mi300x",),
}
_MEMORY_TOLERANCE = 0.02  # a driver keeps a little for itself


class _BadKey(HloError):
    def __init__(self, key: str, message: str) -> None:
        super().__init__(message)
        self.key = key


def _check_keys(table: Mapping[str, object], allowed: Iterable[str], prefix: str = "") -> None:
    allowed = list(allowed)
    for key in table:
        if key not in allowed:
            hint = did_you_mean(key, allowed) or f"choose from {listed(allowed, len(allowed))}"
            raise _BadKey(key, f"there is no key {prefix}{key}; {hint}")


def _figure(key: str, value: object, prefix: str = "") -> float:
    if isinstance(value, bool) or not isinstance(value, int | float) or not 1e-9 <= value <= 1e15:
        raise _BadKey(key, f"{prefix}{key} must be a number above 0, from 1e-9 to 1e15")
    return value


def _field(base: Chip, key: str, value: object) -> object:
    if key in _FIGURES:
        return _figure(key, value)
    if key in _COUNTS:
        if type(value) is not int or not 1 <= value <= 1 << 20:
            raise _BadKey(key, f"{key} must be a whole number from 1 to {1 << 20:,}")
        return value
    if key == "interconnect":
        if value not in list(Interconnect):
            raise _BadKey(key, f"interconnect must be one of {listed(list(Interconnect))}")
        return Interconnect(str(value))
    if key == "teraflops":
        if not isinstance(value, dict):
            raise _BadKey(key, "teraflops must be a table, such as { bf16 = 989 }")
        _check_keys(value, NUMBER_FORMATS, "teraflops.")
        return FrozenDict({**base.teraflops, **{name: _figure(name, value[name], "teraflops.") for name in value}})
    if not isinstance(value, str) or not value:
        raise _BadKey(key, f"{key} must be text in quotes")
    return value


def _overridden(base: Chip, table: Mapping[str, object]) -> Chip:
    fields: dict[str, Any] = {key: _field(base, key, value) for key, value in table.items()}
    return replace(base, **fields)


@cache
def shipped_chips() -> Mapping[str, Chip]:
    tables = tomllib.loads(files("inspector.session").joinpath("chips.toml").read_text("utf-8"))
    return FrozenDict({name: _overridden(Chip(name), table) for name, table in tables.items()})


def _shipped(name: str) -> Chip | None:
    """Case does not matter, and a TPU's prefix may be left out."""
    name = name.lower().replace("v7x", "v7")
    return shipped_chips().get(name) or shipped_chips().get(f"tpu-{name}")


def _choices() -> str:
    return f"choose from {', '.join(shipped_chips())}"


def _chip_of_table(table: dict[str, object], default_name: str) -> Chip:
    version = table.pop("version", None)
    if version is None:
        raise HloError(f"there is no version; begin the file with version = {FORMAT_VERSION}")
    if type(version) is not int or version != FORMAT_VERSION:
        raise _BadKey("version", f"its version is {version!r}, and this release reads version {FORMAT_VERSION}")
    _check_keys(table, _KEYS)
    base = Chip(default_name)
    if "base" in table:
        name = table.pop("base")
        shipped = _shipped(str(name))
        if shipped is None:
            raise _BadKey("base", f"there is no chip {name}; {_choices()}")
        base = replace(shipped, name=default_name)
    chip = _overridden(base, table)
    if not chip.teraflops and chip.memory_gb_per_second is None:
        raise HloError("there is no peak; give teraflops and memory_gb_per_second, or a base to start from")
    return chip


def _read_chip(path: str) -> Chip:
    try:
        text = Path(path).read_text("utf-8-sig")
        return _chip_of_table(tomllib.loads(text), Path(path).stem)
    except OSError as error:
        raise HloError(f"cannot read the chip file {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise HloError(f"the chip file {path} is not UTF-8 text; save it as UTF-8") from None
    except _BadKey as error:
        written = re.compile(rf"""[^#]*(?<![\w-]){re.escape(error.key)}["']?\s*[=.\]]""")
        lines = (f"{path}:{number}" for number, line in enumerate(text.split("\n"), 1) if written.match(line))
        raise HloError(f"in the chip file {next(lines, path)}, {error}") from None
    except (ValueError, RecursionError) as error:
        raise HloError(f"in the chip file {path}, {error}") from None


def load_chip(given: str | os.PathLike[str]) -> Chip:
    """The shipped chip of that name, or the one in that TOML file. Raises `HloError`."""
    if isinstance(given, str) and (chip := _shipped(given)):
        return chip
    path = os.fspath(given)
    if os.path.exists(path) or path.endswith(".toml") or os.sep in path:
        return _read_chip(path)
    raise HloError(f"there is no chip or file {path}; {_choices()}, or give a TOML file")


def chip_of_dump(path: str) -> Chip | None:
    """The chip that the files dumped with this one name, if they agree on one that is shipped."""
    targets = compile_targets(path)
    if len(targets) != 1 or targets[0] not in _CHIPS_OF_TARGET:
        return None
    name, *others = _CHIPS_OF_TARGET[targets[0]]
    note = f"the dump is for {targets[0]}, so {name} is assumed"
    if others:
        note += f"; its bound holds for {listed(others)} too, which has less memory"
    return replace(shipped_chips()[name], note=note)


def device_text(device: Device) -> str:
    """Completes "recorded on"."""
    if not device.cores:
        return f"a {device.kind or device.platform}"
    vendor, _, capability = device.kind.rpartition(" ")
    memory = format_bytes(device.memory_bytes)
    return f"a GPU by {vendor} (compute capability {capability}, {device.cores} cores, {memory})"


def chip_of_device(device: Device) -> Chip | None:
    """The shipped chip that a profile's description fits."""
    for name in _CHIPS_OF_DEVICE.get((device.kind.lower(), device.cores), ()):
        chip = shipped_chips()[name]
        memory_bytes = (chip.memory_gib or 0) * (1 << 30)
        if device.platform == "TPU" or math.isclose(device.memory_bytes, memory_bytes, rel_tol=_MEMORY_TOLERANCE):
            return replace(chip, note=f"the profile was recorded on {device_text(device)}, so the chip is {name}")
    return None
