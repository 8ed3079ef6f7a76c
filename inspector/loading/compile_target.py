"""What a dump folder says of the hardware that a module was compiled for."""

import re
from contextlib import suppress
from pathlib import Path

_MODULE_PREFIX = re.compile(r"(?:[0-9]++\.)?module_[0-9]++\.[^.]++\.")
_GPU = re.compile(r"\.(sm_[0-9]++\.[0-9]++|gfx[0-9a-f]++)[^.]*_gpu_after_optimizations\.")
_TPU = re.compile(r'version: TPU_VERSION_(\w++)(?:\s++variant: "(\w++)")?')


def compile_targets(path: str) -> list[str]:
    """Such as `sm_9.0` or `VIPERFISH lite`, from the module's files beside `path`. Several runs may leave several."""
    file = Path(path)
    if own := _GPU.search(file.name):
        return [own[1]]
    prefix = _MODULE_PREFIX.match(file.name)
    if prefix is None:
        return []
    targets = set()
    with suppress(OSError):
        for sibling in file.parent.iterdir():
            if not sibling.name.startswith(prefix[0]):
                continue
            if gpu := _GPU.search(sibling.name):
                targets.add(gpu[1])
            elif sibling.name.endswith(".target_arguments.txt") and sibling.is_file():
                if tpu := _TPU.search(sibling.read_text("utf-8", "replace")):
                    targets.add(" ".join(filter(None, tpu.groups())))
    return sorted(targets)
